"""Sticky visitors count once, merged periods keep their parts, and decisions have a context."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

HOUR = 3600 * 10**6


def upgrade() -> None:
    _change_schema()
    _make_room_for_context()
    # An arm's stamp is the time of its last edit, shifted by ten bits.
    _run("UPDATE arms SET paused_at = revision / 1024 WHERE state = 'paused'")
    _place_observations()
    for experiment, text in _run(
        "SELECT id, settings FROM experiments WHERE name IS NOT NULL"
    ).all():
        settings = json.loads(text)
        _rebuild_parts(experiment, settings["reward"])
        if settings["sticky"] and settings["reward"]["kind"] == "gaussian":
            _give_scores_to_events(experiment)


def _run(sql: str, **values: Any) -> sa.CursorResult[*tuple[Any, ...]]:
    return op.get_bind().execute(sa.text(sql), values)


def _change_schema() -> None:
    op.add_column("arms", sa.Column("paused_at", sa.BigInteger()))
    op.add_column("decisions", sa.Column("first", sa.BigInteger()))
    op.add_column("decisions", sa.Column("left_at", sa.BigInteger()))
    op.add_column("decisions", sa.Column("rewards", sa.Integer()))
    later = sa.text('"first" IS NOT NULL')
    op.create_index(
        "ix_decisions_first",
        "decisions",
        ["experiment", "first"],
        sqlite_where=later,
        postgresql_where=later,
    )
    op.add_column("observations", sa.Column("period", sa.BigInteger()))
    op.alter_column("merged", "kept", new_column_name="corrections")
    for name in ("revision", "hits"):
        op.add_column(
            "merged", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
        )
    for table, keys in (("parts", ["period"]), ("late_cells", ["at", "period"])):
        op.create_table(
            table,
            *(sa.Column(key, sa.BigInteger(), primary_key=True) for key in ("experiment", *keys)),
            sa.Column("arm", sa.Integer(), primary_key=True),
            sa.Column("impressions", sa.BigInteger(), nullable=False),
            sa.Column("hits", sa.BigInteger(), nullable=False),
            sa.Column("total", sa.Double(), nullable=False),
            sqlite_with_rowid=False,
        )


def _make_room_for_context() -> None:
    def described() -> list[sa.Column[bytes]]:
        return [sa.Column(name, sa.LargeBinary()) for name in ("context", "barred")]

    def key(*names: str) -> list[sa.Column[int]]:
        return [sa.Column(name, sa.BigInteger(), primary_key=True) for name in names]

    op.add_column("experiments", sa.Column("layouts", sa.Text()))
    op.add_column("arms", sa.Column("tags", sa.Text()))
    for column in described():
        op.add_column("decisions", column)
    op.add_column("observations", sa.Column("context", sa.LargeBinary()))
    op.create_index("ix_observations_at", "observations", ["experiment", "at"])
    for name in ("targeted", "forced"):
        op.add_column(
            "counters", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
        )
    op.create_table(
        "labels",
        *key("experiment", "hash"),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("used_at", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "retained",
        *key("experiment", "id"),
        sa.Column("arm", sa.Integer(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("value", sa.Double()),
        *described(),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "models",
        *key("experiment"),
        sa.Column("format", sa.Integer(), primary_key=True),
        sa.Column("revision", sa.BigInteger(), nullable=False, index=True),
        sa.Column("claimed_until", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary()),
    )


def _place_observations() -> None:
    """In the period that holds each or, if that is a merged one, in its hour."""
    _run(
        """UPDATE observations SET period = (
            SELECT max(start) FROM periods p
            WHERE p.experiment = observations.experiment AND p.start <= observations.at)"""
    )
    _run(
        f"""UPDATE observations SET period = at - at % {HOUR}
        WHERE period < at - at % {HOUR} AND EXISTS (
            SELECT 1 FROM merged m
            WHERE m.experiment = observations.experiment AND m.period = observations.period)"""
    )


def _rebuild_parts(experiment: int, reward: dict[str, Any]) -> None:
    """From the log. The corrections are then worked out anew, unless some of it was pruned."""
    if not _run("SELECT 1 FROM merged WHERE experiment = :id LIMIT 1", id=experiment).first():
        return
    hit = "value IS NOT NULL" if reward["kind"] == "gaussian" else "value > 0"
    one_hit = f"CASE WHEN {hit} THEN 1 ELSE 0 END"
    earned = "CASE WHEN value > :cap THEN :cap ELSE coalesce(value, 0) END"
    observed_hits = "CAST(value AS BIGINT)" if reward["kind"] == "binary" else one_hit
    _run(
        f"""INSERT INTO parts (experiment, period, arm, impressions, hits, total)
        SELECT :id, period, arm, sum(impressions), sum(hits), sum(total) FROM (
            SELECT period, arm, count(*) AS impressions, sum({one_hit}) AS hits,
                sum({earned}) AS total
            FROM decisions WHERE experiment = :id AND seen GROUP BY period, arm
            UNION ALL
            SELECT period, arm, impressions, {observed_hits}, {earned}
            FROM observations WHERE experiment = :id
        ) AS log
        WHERE EXISTS (
            SELECT 1 FROM merged m JOIN periods p ON p.experiment = :id AND p.start = m.period
            WHERE m.experiment = :id AND log.period BETWEEN p.start AND p.finish)
        GROUP BY period, arm""",
        id=experiment,
        cap=reward["cap"] or 1e300,
    )
    own = "experiment = :id AND {} = merged.period"
    _run(
        f"""UPDATE merged SET
            revision = (SELECT revision FROM periods WHERE {own.format("start")}),
            hits = (SELECT coalesce(sum(hits), 0) FROM cells WHERE {own.format("period")})
        WHERE experiment = :id AND EXISTS (
            SELECT 1 FROM archived WHERE experiment = :id AND impressions > 0)""",
        id=experiment,
    )


def _give_scores_to_events(experiment: int) -> None:
    """A sticky visitor's decision can now have several scores, so each is kept with its event."""
    _run(
        """UPDATE events SET (value, first_value, corrected_at) = (
            SELECT value, first_value, corrected_at FROM decisions d
            WHERE d.experiment = :id AND d.id = events.decision)
        WHERE experiment = :id AND substr(key, 1, 1) = '#'""",
        id=experiment,
    )
    _run(
        """INSERT INTO events (experiment, key, decision, value, first_value, corrected_at)
        SELECT experiment, '=' || id, id, value, first_value, corrected_at FROM decisions
        WHERE experiment = :id AND value IS NOT NULL AND id NOT IN (
            SELECT decision FROM events WHERE experiment = :id AND value IS NOT NULL)""",
        id=experiment,
    )
