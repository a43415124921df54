"""The schema. Times are microseconds since 1970, UTC; an arm is its position in its experiment.

There are no foreign keys: a deleted experiment leaves a tombstone, and its rows go in slices.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()


def _of_experiment(name: str, *columns: Column[Any] | Index) -> Table:
    """Rows are stored in key order, so an experiment's lie together and need no second index."""
    experiment = Column("experiment", BigInteger, primary_key=True)
    return Table(name, metadata, experiment, *columns, sqlite_with_rowid=False)


def _totals() -> list[Column[Any]]:
    return [
        Column("arm", Integer, primary_key=True),
        Column("impressions", BigInteger, nullable=False),
        Column("hits", BigInteger, nullable=False),
        Column("sums", Text),  # see Sums
    ]


def _described() -> list[Column[Any]]:
    """What a request said about its visitor. contexts.py packs both."""
    return [Column("context", LargeBinary), Column("barred", LargeBinary)]


def _revision() -> Column[int]:
    """The transaction that last wrote the row. Workers poll for stamps they have not seen."""
    return Column("revision", BigInteger, nullable=False, index=True)


# One row, which every write locks first: so writers cannot deadlock, and stamps commit in order.
head = Table(
    "head",
    metadata,
    Column("revision", BigInteger, nullable=False),
    Column("edited", BigInteger, nullable=False),  # last change to anything but the counts
    Column("secret", LargeBinary, nullable=False),  # signs tokens and hashes visitors
)

# Each writer's last commit on PostgreSQL, where a connection can break before the answer comes.
commits = Table(
    "commits",
    metadata,
    Column("writer", BigInteger, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked", Boolean, nullable=False),
    _revision(),
    Column("prefix", Text),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of the cookie
    Column("key_digest", LargeBinary, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

experiments = Table(
    "experiments",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("name", Text, unique=True),  # null once deleted
    Column("settings", Text, nullable=False),  # JSON
    Column("created_at", BigInteger, nullable=False),
    _revision(),
    Column("layouts", Text),  # JSON: each set of features that it has had, which contexts name
    Column("status", Text),  # JSON: what Highdraw itself has noted, such as a conclusion
    Column("linked", Boolean),  # whether it has any aliases, which spares the others a lookup
)

IS_LIVE = text("state <> 'retired'")
arms = Table(
    "arms",
    metadata,
    Column("experiment", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("payload", Text, nullable=False),  # JSON
    Column("url", Text),
    Column("prior_alpha", Double),
    Column("prior_beta", Double),
    Column("state", Text, nullable=False),
    Column("starts_at", BigInteger),
    Column("ends_at", BigInteger),
    _revision(),
    Column("paused_at", BigInteger),
    Column("stopped_at", BigInteger),
    Column("tags", Text),  # JSON
    Column("guardrails", Text),  # JSON: by metric, when its guardrail last paused the arm
    Column("deleted", Boolean),  # its position stays taken, since tokens and arrays go by it
    Index("ix_arms_name", "experiment", "name", unique=True),
    Index("ix_arms_live", "experiment", sqlite_where=IS_LIVE, postgresql_where=IS_LIVE),
)

decisions = _of_experiment(
    "decisions",
    Column("id", BigInteger, primary_key=True),
    Column("arm", Integer, nullable=False),
    Column("seen", Boolean, nullable=False),
    Column("period", BigInteger, nullable=False),  # the start of its period, before any merge
    Column("at", BigInteger, nullable=False),
    Column("visitor", BigInteger),  # keyed hash
    Column("renewed_at", BigInteger),  # a sticky visitor's latest return
    Column("rewarded_at", BigInteger),
    Column("value", Double),  # null until a reward; several are combined, before the cap
    Column("first_value", Double),  # as first reported, if it has been corrected
    Column("corrected_at", BigInteger),
    # A sticky visitor's later decisions on one arm name the first, which holds the impression.
    Column("first", BigInteger),
    Column("left_at", BigInteger),  # when the visitor was served another arm, unrecorded
    Column("rewards", Integer),  # how many are combined in `value`, once there have been several
    *_described(),
    Column("probability", Double),  # that this arm was served, where that is known
    Column("lineup", BigInteger),  # the arms that were live: see lineups.py
    Column("cohort", Integer),  # its holdout's stretch and its group: see groups.py
    Column("metrics", Integer),  # how many the experiment had, which are those that it counts for
    Index(
        "ix_decisions_first",
        "experiment",
        "first",
        sqlite_where=text('"first" IS NOT NULL'),
        postgresql_where=text('"first" IS NOT NULL'),
    ),
    Index(
        "ix_decisions_visitor",
        "experiment",
        "visitor",
        "at",
        "id",
        sqlite_where=text("visitor IS NOT NULL"),
        postgresql_where=text("visitor IS NOT NULL"),
    ),
)

# Ties a sender's event to its decision. Where a decision can have several
# rewards, each also keeps its own amount here.
events = _of_experiment(
    "events",
    Column("key", Text, primary_key=True),
    Column("decision", BigInteger, nullable=False),
    Column("value", Double),
    Column("first_value", Double),
    Column("corrected_at", BigInteger),
    Index("ix_events_decision", "experiment", "decision"),
)

# A decision's value for a metric, with the columns that the decision itself has for its reward.
# Metrics are numbered from 1, in the order of the experiment's settings.
measurements = _of_experiment(
    "measurements",
    Column("decision", BigInteger, primary_key=True),
    Column("metric", Integer, primary_key=True),
    Column("rewarded_at", BigInteger),
    Column("value", Double),
    Column("first_value", Double),
    Column("corrected_at", BigInteger),
    Column("rewards", Integer),
)

# Sets of live arms, other than the first so many.
lineups = _of_experiment(
    "lineups",
    Column("id", BigInteger, primary_key=True),
    Column("arms", LargeBinary, nullable=False),
)

# The ids of visitors who have signed in, each with the hash that their decisions are under.
aliases = _of_experiment(
    "aliases",
    Column("visitor", BigInteger, primary_key=True),
    Column("same_as", BigInteger, nullable=False),
    Column("previous", Boolean, nullable=False),  # whether it was sent as previous_visitor
    Index("ix_aliases_same_as", "experiment", "same_as"),
)

observations = _of_experiment(
    "observations",
    Column("key", Text, primary_key=True),
    Column("arm", Integer, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("impressions", BigInteger, nullable=False),
    Column("value", Double, nullable=False),  # successes, when rewards are binary
    Column("period", BigInteger),  # as a decision's
    Column("context", LargeBinary),
    Index("ix_observations_at", "experiment", "at"),
)

# Counters are the sum of decisions, observations and `archived`, which pruned decisions join.
counters = _of_experiment(
    "counters",
    *_totals(),
    _revision(),
    # How often the arm was chosen with an eye to the visitor, which makes plain counts unfair.
    Column("targeted", BigInteger, nullable=False, server_default="0"),
    # How often a request ruled out every other arm.
    Column("forced", BigInteger, nullable=False, server_default="0"),
)
archived = _of_experiment("archived", *_totals())

# An impression is counted once, under the last metric that its decision counts for.
metric_counters, metrics_archived = (
    _of_experiment(name, Column("metric", Integer, primary_key=True), *_totals())
    for name in ("metric_counters", "metrics_archived")
)

# The visitors who came while there was a holdout, and what each has added up to.
members = _of_experiment(
    "members",
    Column("visitor", BigInteger, primary_key=True),
    Column("cohort", Integer, nullable=False),
    Column("impressions", BigInteger, nullable=False),
    Column("hits", BigInteger, nullable=False),
    Column("total", Double, nullable=False),
)

# What the decisions made up to `until`, and after the row before, added to a cohort's sums.
cohorts = _of_experiment(
    "cohorts",
    Column("until", BigInteger, primary_key=True),
    Column("cohort", Integer, primary_key=True),
    Column("sums", Text, nullable=False),
)

periods = _of_experiment(
    "periods",
    Column("start", BigInteger, primary_key=True),
    Column("finish", BigInteger, nullable=False),
    Column("made", BigInteger, nullable=False),  # the experiment's decisions up to `finish`
    Column("closes_at", BigInteger, nullable=False),  # the value of `made` that fills it
    Column("revision", BigInteger, nullable=False),
)


def _cells(*keys: Column[Any]) -> list[Column[Any]]:
    return [
        Column("period", BigInteger, primary_key=True),
        Column("arm", Integer, primary_key=True),
        *keys,
        Column("impressions", BigInteger, nullable=False),
        Column("hits", BigInteger, nullable=False),
        Column("total", Double, nullable=False),
    ]


cells = _of_experiment("cells", *_cells())
# The cells that merged periods were made of. Late rewards go to both tables.
parts = _of_experiment("parts", *_cells())
# What sticky visitors added to old periods during the last reward window, and by when.
# Rows at NEVER stay: they hold what was earned on visits after a rival arm had stopped.
late_cells = _of_experiment("late_cells", Column("at", BigInteger, primary_key=True), *_cells())

# How many hits came after what delay, by which a silence is told from rewards on their way.
delays = _of_experiment(
    "delays",
    Column("band", Integer, primary_key=True),  # see delays.py
    Column("hits", BigInteger, nullable=False),
)

# The part of `metric_counters` that belongs to periods whose windows may be open, and to silences.
metric_cells = _of_experiment("metric_cells", *_cells(Column("metric", Integer, primary_key=True)))
# The merge corrections of all the rest of it, which counts as one merged period.
metrics_merged = _of_experiment(
    "metrics_merged",
    Column("metric", Integer, primary_key=True),
    Column("arm", Integer, primary_key=True),
    *(Column(name, Double, nullable=False) for name in ("effects", "extra_total", "lost_trials")),
    # The sum of those of its periods in which the metric was silent on all arms, and their span.
    *(Column(f"unheard_{name}", Double, nullable=False) for name in ("shown", "hits", "total")),
    *(Column(f"unheard_{name}", BigInteger, nullable=False) for name in ("first", "last")),
)

merged = _of_experiment(
    "merged",
    Column("period", BigInteger, primary_key=True),
    Column("corrections", LargeBinary, nullable=False),  # see queries/periods.py
    # The period's revision and hits when they were worked out.
    Column("revision", BigInteger, nullable=False, server_default="0"),
    Column("hits", BigInteger, nullable=False, server_default="0"),
)

# The text of each category's value, which a context holds only as a hash.
labels = _of_experiment(
    "labels",
    Column("hash", BigInteger, primary_key=True),
    Column("text", Text, nullable=False),
    Column("used_at", BigInteger, nullable=False),
)

# What the contextual model needs of the newest decisions that were pruned.
retained = _of_experiment(
    "retained",
    Column("id", BigInteger, primary_key=True),
    Column("arm", Integer, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("value", Double),  # as it was counted
    *_described(),
    Column("lineup", BigInteger),
)

models = Table(
    "models",
    metadata,
    Column("experiment", BigInteger, primary_key=True),
    Column("format", Integer, primary_key=True),
    _revision(),
    Column("claimed_until", BigInteger, nullable=False),  # by a worker that is fitting the next
    Column("data", LargeBinary),
)

streams = _of_experiment(
    "streams",
    Column("policy", Text, primary_key=True),
    Column("state", Text, nullable=False),
)

unrecorded = _of_experiment(
    "unrecorded",
    Column("reason", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

# Names its experiment, and so outlives it.
activity = Table(
    "activity",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("subject", Text),  # the experiment's name
    Column("author", Text),  # the key's name
    Column("text", Text, nullable=False),
    Column("before", Text),  # JSON
    Column("after", Text),
    Index("ix_activity_subject", "subject", "id"),
    sqlite_with_rowid=False,
)

# The items of `activity` that the webhook has yet to accept.
outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", BigInteger, nullable=False),  # also keeps other workers off one being sent
)
