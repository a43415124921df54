"""Creating, changing and deleting experiments and arms.

Each edit is judged inside its transaction, against the database, since memory may be behind
another worker's edit. Memory then learns of it as it does of anyone's: from the change feed.
"""

import json
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from ...bandit.kinds import kind_of
from ...limits import MOST_ARMS
from ...quoting import quoted
from ...store.contexts import MOST_LAYOUTS, Layout
from ...store.engine.transaction import Transaction
from ...store.queries import definitions
from ...store.rows import Arm, ExperimentRow
from ..runtime.service import Service
from ..schemas.errors import Problem, invalid, unknown_arm, unknown_experiment
from ..schemas.specs import (
    ArmFields,
    ArmPatch,
    ArmSpec,
    Configuration,
    ExperimentPatch,
    ExperimentSpec,
)
from .state import Experiment

T = TypeVar("T")

MOST_NAMES = 128  # of features, past and present, all of which a fit reads


async def create_experiment(service: Service, spec: ExperimentSpec) -> Experiment:
    config = Configuration(**{field: getattr(spec, field) for field in Configuration.model_fields})
    config.check_stream()
    id = secrets.randbits(62)
    arms = [_new_arm(id, position, arm) for position, arm in enumerate(spec.arms)]
    names = set()
    for arm in arms:
        if arm.name in names:
            raise invalid(
                f"arms[{arm.position}].name: {quoted(arm.name)} is given twice. Rename one."
            )
        _check_arm(arm, config, f"arms[{arm.position}].")
        names.add(arm.name)
    if all(arm.state == "retired" for arm in arms):
        raise invalid("arms: at least one must not be retired.")
    if config.default_arm is not None and config.default_arm not in names:
        raise _no_such_default(config.default_arm)
    layouts = _with_layout([], config.features)

    def create(transaction: Transaction) -> None:
        if definitions.find_experiment(transaction, spec.name):
            raise Problem("name_taken", f"name: {quoted(spec.name)} is taken. Choose another.")
        definitions.add_experiment(transaction, id, spec.name, config.model_dump(), layouts)
        definitions.save_arms(transaction, arms)

    service.catalog.created_here.add(id)
    try:
        await service.writer.run(create)
    finally:
        service.catalog.created_here.remove(id)
    return service.catalog.named(spec.name)


async def change_experiment(service: Service, name: str, patch: ExperimentPatch) -> Experiment:
    def change(transaction: Transaction, id: int, config: Configuration) -> None:
        config = config.model_copy(update={f: getattr(patch, f) for f in patch.model_fields_set})
        config.check_stream()
        if patch.default_arm and not definitions.find_arm(transaction, id, patch.default_arm):
            raise _no_such_default(patch.default_arm)
        layouts = _with_layout(_row(transaction, name).layouts, config.features)
        definitions.save_settings(transaction, id, config.model_dump(), layouts)

    return (await _edit(service, name, change))[0]


async def delete_experiment(service: Service, name: str) -> None:
    """Frees the name at once. Upkeep removes the rows, a slice at a time."""

    def delete(transaction: Transaction) -> None:
        definitions.leave_tombstone(transaction, _row(transaction, name).id)

    await service.writer.run(delete)


async def add_arm(service: Service, name: str, spec: ArmSpec) -> tuple[Experiment, Arm]:
    def add(transaction: Transaction, id: int, config: Configuration) -> Arm:
        if definitions.find_arm(transaction, id, spec.name):
            detail = f"name: {name} already has an arm {quoted(spec.name)}. Choose another."
            raise Problem("name_taken", detail)
        total, live = definitions.count_arms(transaction, id)
        arm = _new_arm(id, total, spec)
        _check_arm(arm, config)
        _check_room(arm, live)
        definitions.save_arms(transaction, [arm])
        return arm

    return await _edit(service, name, add)


async def change_arm(
    service: Service, name: str, arm_name: str, patch: ArmPatch
) -> tuple[Experiment, Arm]:
    def change(transaction: Transaction, id: int, config: Configuration) -> Arm:
        old = None if "\0" in arm_name else definitions.find_arm(transaction, id, arm_name)
        if old is None:
            raise unknown_arm(name, arm_name, "arm")
        new = replace(old, **_values(patch, patch.model_fields_set - {"keep_counts"}))
        if new.state != old.state:
            new.paused_at = transaction.now if new.state == "paused" else None
        _check_arm(new, config)
        if old.state == "retired":
            _check_room(new, definitions.count_arms(transaction, id)[1])
        new_creative = not patch.keep_counts and _creative(new) != _creative(old)
        if new_creative and definitions.has_impressions(transaction, id, old.position):
            raise Problem(
                "arm_has_impressions",
                "payload, url: this arm's counts belong to its present creative. Add a new arm, "
                "or send keep_counts: true if you are only fixing a typo.",
            )
        definitions.save_arms(transaction, [new])
        return new

    return await _edit(service, name, change)


async def _edit(
    service: Service, name: str, job: Callable[[Transaction, int, Configuration], T]
) -> tuple[Experiment, T]:
    def run(transaction: Transaction) -> tuple[int, T]:
        row = _row(transaction, name)
        return row.id, job(transaction, row.id, Configuration.from_stored(row.settings))

    id, result = await service.writer.run(run)
    if id not in service.catalog.by_id:  # deleted in the same group
        raise unknown_experiment(name)
    return service.catalog.by_id[id], result


def _row(transaction: Transaction, name: str) -> ExperimentRow:
    found = None if "\0" in name else definitions.find_experiment(transaction, name)
    if found is None:
        raise unknown_experiment(name)
    return found


def _with_layout(layouts: list[Layout], features: Layout) -> list[Layout]:
    """Stored contexts name their layout, so every set of features that there has been is kept."""
    if not features or features in layouts:
        return layouts
    for layout in layouts:
        for name, type in features.items():
            if layout.get(name, type) != type:
                raise invalid(
                    f"features.{name}: has been a {layout[name]}, and a name's type never changes. "
                    "Choose another name."
                )
    if len({*features}.union(*layouts)) > MOST_NAMES or len(layouts) >= MOST_LAYOUTS:
        raise invalid(
            f"features: an experiment can have {MOST_LAYOUTS:,} sets and {MOST_NAMES} names in its "
            "life. Create a new one."
        )
    return [*layouts, features]


def _new_arm(experiment: int, position: int, spec: ArmSpec) -> Arm:
    return Arm(experiment, position, **_values(spec, ArmSpec.model_fields))


def _values(spec: ArmFields, names: Iterable[str]) -> dict[str, Any]:
    values = {name: getattr(spec, name) for name in names}
    return values | {"prior": dict(spec.prior)} if spec.prior else values


def _creative(arm: Arm) -> tuple[str, str | None]:
    return json.dumps(arm.payload, sort_keys=True), arm.url


def _check_arm(arm: Arm, config: Configuration, place: str = "") -> None:
    if arm.prior:
        try:
            kind_of(dict(config.reward)).check_prior()
        except ValueError as error:
            raise invalid(f"{place}{error}") from None
    if arm.starts_at is not None and arm.ends_at is not None and arm.ends_at <= arm.starts_at:
        raise invalid(f"{place}ends_at: must be later than starts_at.")


def _check_room(arm: Arm, live: int) -> None:
    if arm.state != "retired" and live >= MOST_ARMS:
        raise invalid(
            f"state: an experiment has at most {MOST_ARMS:,} live arms. Retire one first."
        )


def _no_such_default(name: str) -> Problem:
    return invalid(f"default_arm: no arm is named {quoted(name)}. Name one of the arms.")
