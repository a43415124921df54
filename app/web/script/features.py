"""The features whose values highdraw.js sends by itself."""

from typing import NamedTuple


class PageFeature(NamedTuple):
    label: str
    hint: str
    type: str = "category"


PAGE_FEATURES = {
    "device": PageFeature("Device", "Phone, tablet or desktop."),
    "language": PageFeature("Language", "That of the browser."),
    "referrer": PageFeature("Referrer", "The site they came from."),
    "weekday": PageFeature("Weekday", "By their own clock."),
    "hour": PageFeature("Hour", "By their own clock.", "number"),
}
