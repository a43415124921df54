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
from ...store.engine.transaction import Transaction
from ...store.queries import definitions
from ...store.rows import Arm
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

    def create(transaction: Transaction) -> None:
        if definitions.find_experiment(transaction, spec.name):
            raise Problem("name_taken", f"name: {quoted(spec.name)} is taken. Choose another.")
        definitions.add_experiment(transaction, id, spec.name, config.model_dump())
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
        definitions.save_settings(transaction, id, config.model_dump())

    return (await _edit(service, name, change))[0]


async def delete_experiment(service: Service, name: str) -> None:
    """Frees the name at once. Upkeep removes the rows, a slice at a time."""

    def delete(transaction: Transaction) -> None:
        id, _ = _stored(transaction, name)
        definitions.leave_tombstone(transaction, id)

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
        id, config = _stored(transaction, name)
        return id, job(transaction, id, config)

    id, result = await service.writer.run(run)
    if id not in service.catalog.by_id:  # deleted in the same group
        raise unknown_experiment(name)
    return service.catalog.by_id[id], result


def _stored(transaction: Transaction, name: str) -> tuple[int, Configuration]:
    found = None if "\0" in name else definitions.find_experiment(transaction, name)
    if found is None:
        raise unknown_experiment(name)
    return found.id, Configuration.from_stored(found.settings)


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
