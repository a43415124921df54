"""Sticky visitors count once, and there are contexts, holdouts, metrics and activity."""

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
    _make_room_for_holdouts_and_metrics()
    _make_room_for_teams()
    # An arm's stamp is the time of its last edit, shifted by ten bits.
    _run("UPDATE arms SET paused_at = revision / 1024 WHERE state = 'paused'")
    _place_observations()
    _shorten_widened_ids()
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
    op.add_column("arms", sa.Column("stopped_at", sa.BigInteger()))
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
    cell = {"impressions": sa.BigInteger, "hits": sa.BigInteger, "total": sa.Double}
    key = {"period": sa.BigInteger, "arm": sa.Integer}
    _create("parts", key, *_required(**cell))
    _create("late_cells", {"at": sa.BigInteger, **key}, *_required(**cell))


def _make_room_for_context() -> None:
    big, described = sa.BigInteger, {"context": sa.LargeBinary, "barred": sa.LargeBinary}
    op.add_column("experiments", sa.Column("layouts", sa.Text()))
    op.add_column("arms", sa.Column("tags", sa.Text()))
    for column in _optional(**described):
        op.add_column("decisions", column)
    op.add_column("observations", sa.Column("context", sa.LargeBinary()))
    live = sa.text("state <> 'retired'")
    op.create_index(
        "ix_arms_live", "arms", ["experiment"], sqlite_where=live, postgresql_where=live
    )
    op.create_index("ix_observations_at", "observations", ["experiment", "at"])
    for name in ("targeted", "forced"):
        op.add_column("counters", sa.Column(name, big, nullable=False, server_default="0"))
    _create("labels", {"hash": big}, *_required(text=sa.Text, used_at=big))
    _create(
        "retained",
        {"id": big},
        *_required(arm=sa.Integer, at=big),
        *_optional(value=sa.Double, **described, lineup=big),
    )
    op.create_table(
        "models",
        sa.Column("experiment", big, primary_key=True),
        sa.Column("format", sa.Integer, primary_key=True),
        sa.Column("revision", big, nullable=False, index=True),
        *_required(claimed_until=big),
        *_optional(data=sa.LargeBinary),
    )


def _create(table: str, keys: dict[str, Any], *columns: sa.Column[Any]) -> None:
    keys = {"experiment": sa.BigInteger, **keys}
    key_columns = (sa.Column(name, type, primary_key=True) for name, type in keys.items())
    op.create_table(table, *key_columns, *columns, sqlite_with_rowid=False)


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=False) for name, type in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type) for name, type in types.items()]


def _make_room_for_holdouts_and_metrics() -> None:
    big, small = sa.BigInteger, sa.Integer
    for column in _optional(probability=sa.Double, lineup=big, cohort=small, metrics=small):
        op.add_column("decisions", column)
    op.add_column("experiments", sa.Column("status", sa.Text()))
    op.add_column("arms", sa.Column("guardrails", sa.Text()))
    op.add_column("arms", sa.Column("deleted", sa.Boolean()))
    _create("lineups", {"id": big}, *_required(arms=sa.LargeBinary))
    _create(
        "measurements",
        {"decision": big, "metric": small},
        *_optional(rewarded_at=big, value=sa.Double, first_value=sa.Double),
        *_optional(corrected_at=big, rewards=small),
    )
    for table in ("metric_counters", "metrics_archived"):
        totals = *_required(impressions=big, hits=big), *_optional(sums=sa.Text)
        _create(table, {"metric": small, "arm": small}, *totals)
    cell = {"impressions": big, "hits": big, "total": sa.Double}
    _create("metric_cells", {"period": big, "arm": small, "metric": small}, *_required(**cell))
    corrections = _required(effects=sa.Double, extra_total=sa.Double, lost_trials=sa.Double)
    unheard = _required(unheard_shown=sa.Double, unheard_hits=sa.Double, unheard_total=sa.Double)
    span = _required(unheard_first=big, unheard_last=big)
    _create("metrics_merged", {"metric": small, "arm": small}, *corrections, *unheard, *span)
    _create("members", {"visitor": big}, *_required(cohort=small, **cell))
    _create("cohorts", {"until": big, "cohort": small}, *_required(sums=sa.Text))


def _make_room_for_teams() -> None:
    def id() -> sa.Column[int]:
        return sa.Column("id", sa.BigInteger(), primary_key=True, autoincrement=False)

    op.add_column("keys", sa.Column("prefix", sa.Text()))
    op.add_column("experiments", sa.Column("linked", sa.Boolean()))
    _create(
        "aliases",
        {"visitor": sa.BigInteger},
        *_required(same_as=sa.BigInteger, previous=sa.Boolean),
    )
    op.create_index("ix_aliases_same_as", "aliases", ["experiment", "same_as"])
    op.create_table(
        "activity",
        id(),
        *_required(at=sa.BigInteger, kind=sa.Text, text=sa.Text),
        *_optional(subject=sa.Text, author=sa.Text, before=sa.Text, after=sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_activity_subject", "activity", ["subject", "id"])
    _create("delays", {"band": sa.Integer}, *_required(hits=sa.BigInteger))
    op.create_table("outbox", id(), *_required(attempts=sa.Integer, due_at=sa.BigInteger))


def _shorten_widened_ids() -> None:
    """The id 1001.0 is now 1001. Where both were stored, both stay."""
    for table in ("events", "observations"):
        short = f"substr({table}.key, 1, length({table}.key) - 2)"
        _run(
            f"""UPDATE {table} SET key = {short}
            WHERE substr(key, 1, 1) = '#' AND length(key) > 3
            AND ltrim(substr(key, 2), '0123456789') = '.0' AND NOT EXISTS (
                SELECT 1 FROM {table} t
                WHERE t.experiment = {table}.experiment AND t.key = {short})"""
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
