"""The limits that together keep decision ids unique.

A transaction numbers its decisions upwards from its revision, and the next revision is at least
`IDS_PER_TRANSACTION` higher. So one group of writes must never make that many decisions.
"""

IDS_PER_TRANSACTION = 1 << 18

MOST_ARMS = 10_000  # live ones, and so the slots of a slate
MOST_SELECTS = 10_000  # in a batch
MOST_IN_PAGE_BATCH = 50  # choices without a key, or views
MOST_QUEUED = 10_000  # the highest that HIGHDRAW_QUEUE_LIMIT can be

# A group takes up to MOST_QUEUED small writes, and then large ones until it has this many items.
SMALL_WRITE_ITEMS = 20
LARGE_ITEMS_PER_GROUP = 2000

assert (
    MOST_QUEUED * SMALL_WRITE_ITEMS + LARGE_ITEMS_PER_GROUP + max(MOST_ARMS, MOST_SELECTS)
    < IDS_PER_TRANSACTION
)
