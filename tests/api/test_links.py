"""Who counts as a person, and what becomes of a /click link."""

import pytest

from tests.support.api import BROWSER, refused

ORIGIN = "https://shop.example"
BLINK = "AppleWebKit/537.36 (KHTML, like Gecko)"
WINDOWS = f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {BLINK} Chrome/150.0.0.0 Safari/537.36"
IPHONE = (
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 "
    "(KHTML, like Gecko) {} Mobile/15E148 {}"
)


def android(device="K", app=""):
    return f"Mozilla/5.0 (Linux; Android 15; {device}) {BLINK} Chrome/150.0 Mobile Safari/537 {app}"


PEOPLE = [
    BROWSER,
    *(f"{WINDOWS} {name}" for name in ("", "Edg/150.0", "OPR/120.0", "YaBrowser/25.2", "Whale/4")),
    *(IPHONE.format(name, "Safari/604.1") for name in ("Version/18.1", "CriOS/150", "FxiOS/140")),
    *(
        IPHONE.format("", app)
        for app in ("[FBAN/FBIOS;FBAV/490.0;FBDV/iPhone16,2]", "Line/14.20", "MicroMessenger/8.0")
    ),
    *(
        android(app=app)
        for app in (
            *("", "SamsungBrowser/27.0", "DuckDuckGo/5", "MetaIAB Facebook", "Viber/24.1.0.0"),
            *("[FB_IAB/FB4A;FBAV/490.0;]", "musical_ly_2024", "Snapchat/13.1", "WhatsApp/2.25"),
            *("[Pinterest/Android]", "SogouMobileBrowser/5.28", "Instagram 360.0 (HTC Butterfly)"),
        )
    ),
    *map(android, ("Pixel 9 Build/AP3A.240617.008; wv", "CUBOT X70", "de-de; HTC Butterfly s")),
    *map(android, ("ViewSonic IFP6550", "Fever 4G")),
    "Mozilla/5.0 (Android 15; Mobile; rv:140.0) Gecko/140.0 Firefox/140.0",
    "Opera/9.80 (Android; Opera Mini/83.0; U; en) Presto/2.12.423 Version/12.16",
]
BOTS = [
    android("Nexus 5X Build/MMB29P", "(compatible; Googlebot/2.1)"),
    android("Pixel 2 Build/OPD3.170816.012; Storebot-Google/1.0"),
    WINDOWS.replace("Chrome", "HeadlessChrome"),
    *("facebookexternalhit/1.1", "WhatsApp/2.25.1 A", "Viber", "Sogou web spider/4.0", "curl/8.5"),
]
SCANNERS = [
    *("", "Mozilla/5.0", "Java/17.0.9", "Barracuda Sentinel (EE)", f"{WINDOWS} Barracuda"),
    "Mozilla/4.0 (compatible; ms-office; MSOffice 16)",
    "Microsoft Office/16.0 (Windows NT 10.0; Microsoft Outlook 16.0; Pro)",
]


@pytest.fixture
def link(api):
    api.create(arms=[{"name": "a", "url": "https://example.com/a"}], origins=[ORIGIN])
    return lambda: f"/click/{api.select()['decision']}"


def test_browsers_are_counted_and_programs_are_only_led_on(worker, api, link):
    def counts(agent):
        before = api.total("successes")
        response = worker.client(headers={"user-agent": agent.strip()}).get(link())
        assert response.headers["location"] == "https://example.com/a"
        return api.total("successes") > before

    assert [agent for agent in PEOPLE + BOTS + SCANNERS if counts(agent)] == PEOPLE
    served = {agent: worker.browser(user_agent=agent.strip()).select() for agent in PEOPLE + BOTS}
    assert [agent for agent, choice in served.items() if choice["decision"]] == PEOPLE


def test_punctuation_after_a_link_does_no_harm(worker, api, link):
    endings = [".", ",", ").", "%20", "/", "%3E", ".Thanks", "%E3%80%82"]
    for ending in endings:
        assert worker.browser().get(link() + ending).headers["location"] == "https://example.com/a"
    assert api.total("successes") == len(endings)


def test_a_dead_link_is_a_page_for_a_person_and_an_error_for_a_program(worker, api, link):
    person, deleted = worker.browser(accept="text/html,*/*;q=0.8"), link()
    api.delete("/experiments/ads")
    api.create(arms=["no url"])
    reasons = dict.fromkeys([link()[:40], "/click/", "/click", deleted], "cut off")
    for path, reason in (reasons | {link(): "no page to lead to"}).items():
        response = person.get(path)
        assert response.status_code == 404
        assert response.headers["content-type"] == "text/html; charset=utf-8"
        assert reason in response.text
    refused(worker.browser().get(deleted), 404, "unknown_decision")
