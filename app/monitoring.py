"""What `/metrics` reports. No label names an experiment or an arm, so their number is fixed."""

import os
from pathlib import Path

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
    multiprocess,
)

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_own = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "highdraw_request_seconds",
    "Requests, and the time taken to answer them",
    ["method", "route", "status"],
    buckets=SECONDS,
    registry=_own,
)
DECISIONS = Counter("highdraw_decisions", "Decisions recorded", registry=_own)
REWARDS = Counter("highdraw_rewards", "Rewards received", ["outcome"], registry=_own)
UNRECORDED = Counter(
    "highdraw_unrecorded_selects", "Arms served but not counted", ["reason"], registry=_own
)
QUEUE_DEPTH = Gauge(
    "highdraw_queue_depth",
    "Writes that wait their turn",
    multiprocess_mode="livesum",
    registry=_own,
)
COMMIT_SECONDS = Histogram(
    "highdraw_commit_seconds",
    "Time to write and commit one group of changes",
    buckets=(0.0001, 0.00025, 0.0005, *SECONDS),
    registry=_own,
)


def exposition() -> bytes:
    """This server's metrics. Several workers pool theirs through files in a shared folder."""
    folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if folder is None:
        return generate_latest(_own)
    for file in Path(folder).glob("gauge_livesum_*.db"):
        worker = int(file.stem.rpartition("_")[2])
        try:
            os.getpgid(worker)
        except ProcessLookupError:
            file.unlink(missing_ok=True)  # or a killed worker's queue would count for ever
    pooled = CollectorRegistry()
    multiprocess.MultiProcessCollector(pooled)  # type: ignore[no-untyped-call]
    return generate_latest(pooled)
