"""Sending files."""

from .api import ok

CSV = {"content-type": "text/csv"}
OBSERVATIONS = "/experiments/ads/observations"


def send(api, content, path="/reward/batch", **options):
    return api.post(path, content=content, headers=CSV, params=options)


def upload(api, content, path="/reward/batch", **options):
    return ok(send(api, content, path, **options))


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def tally(receipt):
    return receipt["counted"], receipt["duplicate"], receipt["by_code"]


def tokens(api, count, **fields):
    return [choice["decision"] for choice in api.select_many(count, **fields)]


def counts(api):
    return {name: (arm["impressions"], arm["successes"]) for name, arm in api.arms().items()}
