"""Sharing the event loop between a long job and everything else."""

import asyncio
from time import perf_counter

IDLE_TURN = 0.0001
QUIET_TURNS = 3
LONGEST_REST = 0.025


async def yield_to_others() -> None:
    """Returns once the loop has nothing else to do, or has had a fair share.

    One turn is too little: a select takes several, and each accepts only one new connection.
    """
    started = last = perf_counter()
    quiet = 0
    while quiet < QUIET_TURNS and last - started < LONGEST_REST:
        await asyncio.sleep(0)
        before, last = last, perf_counter()
        quiet = quiet + 1 if last - before < IDLE_TURN else 0
