"""The demo's ads, for a made-up shop, and their artwork."""

from typing import Any, NamedTuple

DEVICES = ("desktop", "phone")


class Ad(NamedTuple):
    text: str
    hue: int
    rates: tuple[float, float]  # how often a simulated visitor clicks it, for each of DEVICES
    drawing: str

    def picture(self) -> str:
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 300 160">'
            f'<rect width="300" height="160" fill="hsl({self.hue} 70% 88%)"/>'
            f'<circle cx="150" cy="80" r="66" fill="hsl({self.hue} 70% 96%)"/>'
            f'<g transform="translate(150 80)" fill="hsl({self.hue} 65% 62%)" stroke-width="5" '
            f'stroke="hsl({self.hue} 55% 26%)" stroke-linecap="round" stroke-linejoin="round">'
            f'<path d="{self.drawing}"/></g></svg>'
        )


ADS = {
    "tent": Ad(
        "A tent that is up in two minutes", 28, (0.04, 0.05), "M-48 34 0-42 48 34ZM-15 34 0 2 15 34"
    ),
    "kite": Ad(
        "A kite for the lightest breeze",
        340,
        (0.03, 0.18),
        "M0-50 30-20 0 26-30-20ZM0-50V26M-30-20H30M0 26l-9 12 9-4 9 16-9-4",
    ),
    "boat": Ad(
        "Learn to sail in a weekend",
        205,
        (0.15, 0.03),
        "M-44 20H44L28 40H-28ZM4-48V8H-36ZM14-28 38 8H14Z",
    ),
    "mug": Ad(
        "Hot coffee at the summit",
        48,
        (0.05, 0.04),
        "M-32-14H22V28Q22 40 10 40H-20Q-32 40-32 28ZM22-4H32Q52 10 32 24H22M-16-28V-42M6-28V-42",
    ),
    "forest": Ad(
        "Ten walks among old trees",
        140,
        (0.06, 0.02),
        "M0-50 24-16H12L36 26H-36L-12-16H-24ZM0 26V46",
    ),
    "stars": Ad(
        "A map of tonight's sky",
        262,
        (0.02, 0.06),
        "M0-48 13-16 46-14 21 8 29 40 0 22-29 40-21 8-46-14-13-16Z",
    ),
}


def arms(site: str) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "payload": {"text": ad.text, "image": f"{site}/{name}.svg"},
            "url": f"{site}/clicked/{name}",
        }
        for name, ad in ADS.items()
    ]
