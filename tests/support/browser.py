"""A site of test pages, on another origin than the service."""

import json
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event
from urllib.parse import urlsplit

from tests.support.api import eventually

# Names under .test stand for other sites; unlike loopback addresses, they are not secure contexts.
ARGUMENTS = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, "
    "EXCLUDE localhost",
    "--disable-gpu",  # which would be emulated
]
# Each window would start processes for its address bar, which cost more than most tests.
UNUSED_FEATURES = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess"
# The headless browser's own user agent is on the list of bots.
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/150.0.0.0"
TIMEOUT = 20_000  # the script's, in milliseconds
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200"/>'


class Site(ThreadingHTTPServer):
    """Serves `pages`, a picture at any path that ends in .svg, and a blank page elsewhere."""

    def __init__(self, service_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://shop.test:{self.server_port}"
        self.secure_url = f"http://localhost:{self.server_port}"
        self.service_url, self.pages, self.hits = service_url, {}, Counter()
        self.passing_calls_on, self.is_down = Event(), False
        self.posted, self.held = [], {}

    def hold(self, path):
        """Keeps back the answer until the event that it returns is set."""
        return self.held.setdefault(path, Event())


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.server.hits[self.path] += 1
        if self.path in self.server.held:
            self.server.held[self.path].wait(30)
        blank = (PICTURE, {"Content-Type": "image/svg+xml"}) if self.path[-4:] == ".svg" else None
        text, headers = self.server.pages.get(self.path) or blank or ("<p>Another page", {})
        self.send_response(200)
        for header in ({"Content-Type": "text/html; charset=utf-8"} | headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_POST(self):
        """A slow network: a call reaches the service only if the browser sees it through."""
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posted.append((self.path, body.decode()))
        if self.server.is_down or not self.path.startswith("/slow"):
            return self.send_error(502)
        self.server.passing_calls_on.wait(30)
        self.send_response(307)
        self.send_header("Location", self.server.service_url + self.path.removeprefix("/slow"))
        return self.end_headers()

    def log_message(self, *_):
        pass


class Shop:
    """One test's experiment and pages. In a page, NAME stands for the experiment's name."""

    def __init__(self, service, site, name):
        self.service, self.api, self.site, self.name = service, service.api, site, name
        self.script_url = f"{service.url}/highdraw.js"

    def create(self, arms=3, name=None, **fields):
        if isinstance(arms, int):
            arms = [self.arm(f"ad{number}") for number in range(arms)]
        origins = [self.site.url, self.site.secure_url]
        self.api.create(name or self.name, arms, **{"origins": origins, **fields})

    def arm(self, name, **fields):
        return {
            "name": name,
            "payload": {"text": name},
            "url": f"{self.site.url}/to/{name}",
        } | fields

    def through_site(self):
        """From now on, pages reach the service by way of the site, which can delay or fail."""
        script = self.api.get("/highdraw.js").text
        self.site.pages["/slow/highdraw.js"] = script, {"Content-Type": "text/javascript"}
        self.site.passing_calls_on.set()
        self.script_url = "/slow/highdraw.js"

    def publish(self, body, path="/", tag="", headers=None):
        # The first of two attributes holds. On a busy machine, no ad is to be late by accident.
        script = f'<script src="{self.script_url}" {tag} data-timeout={TIMEOUT}></script>'
        text = f"<!doctype html>{script}<body>{body}".replace("NAME", self.name)
        self.site.pages[path] = text, headers or {}
        return self.site.url + path

    def counts(self, field, name=None):
        """Of the arms that have any."""
        arms = self.api.arms(name or self.name)
        return {name: arm[field] for name, arm in arms.items() if arm[field]}

    def total(self, field):
        return self.api.total(field, self.name)

    def expect(self, **counts):
        """Waits for each field's counts by arm, or for its total."""
        for field, wanted in counts.items():
            read = self.counts if isinstance(wanted, dict) else self.total
            with suppress(AssertionError):
                eventually(lambda: read(field) == wanted, 10)  # noqa: B023
            assert read(field) == wanted, field


def be_patient(page):
    """Gives the script the timeout that `publish` does, on pages that are served as they stand."""
    page.add_init_script(
        """new MutationObserver(() => document.querySelector("script[src$='/highdraw.js']")
        ?.setAttribute("data-timeout", TIMEOUT)).observe(document, {childList: true, subtree: true})
        """.replace("TIMEOUT", str(TIMEOUT))
    )


class AnyTab:
    """What both browsers can do, given their `go`, `run` and `click`."""

    def open(self, url):
        self.go(url)
        return self.settle()

    def wait_for(self, expression):
        return eventually(lambda: self.run(f"return {expression}"))

    def settle(self):
        """Waits until each slot is filled or left to its fallback, and returns their texts."""
        self.wait_for("!document.querySelector('[data-highdraw]:not([data-highdraw-state])')")
        slots = "[...document.querySelectorAll('[data-highdraw]')]"
        return self.run(f"return {slots}.map(slot => slot.textContent)")


class Tab(AnyTab):
    """A page of Chromium that notes its calls to the service, its warnings and its errors."""

    def __init__(self, page):
        self.page, self.calls, self.warnings, self.errors = page, [], [], []
        page.on("request", self._note)
        page.on("console", lambda message: self.warnings.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error))

    def _note(self, request):
        if request.method == "POST" and request.resource_type == "fetch":
            self.calls.append((urlsplit(request.url).path, json.loads(request.post_data)))

    def go(self, url):
        self.page.goto(url)

    def run(self, code):
        """The body of an async function."""
        return self.page.evaluate(f"async () => {{ {code} }}")

    def click(self, selector):
        self.page.click(selector)

    def add_slot(self, experiment):
        """Returns the texts of all slots, once this one has been to the service and back."""
        html = f'<div data-highdraw="{experiment}"></div>'
        self.page.evaluate("html => document.body.insertAdjacentHTML('beforeend', html)", html)
        return self.settle()

    def paths(self):
        self.page.evaluate("0")  # lets the events that are on their way arrive
        return [path for path, _ in self.calls]

    def rewarded(self):
        """The decisions, since a page sends again what the last one left unanswered."""
        self.paths()
        return {body["decision"] for path, body in self.calls if path == "/reward"}

    def stored(self):
        return (
            self.page.evaluate(
                "async () => [...Object.keys(localStorage), ...Object.keys(sessionStorage),"
                "...await indexedDB.databases()]"
            )
            + self.page.context.cookies()
        )
