"""Creating, changing and deleting experiments and arms."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ...quoting import quoted
from ...store.engine.transaction import Transaction
from ...store.queries import definitions
from ...store.queries.activity import add_entries
from ...store.rows import Arm
from ..activity import entries
from ..runtime.service import Service
from ..schemas.errors import Problem, invalid, unknown_experiment
from ..schemas.specs import (
    FIXED,
    IS_FIXED,
    ArmPatch,
    ArmSpec,
    Changeable,
    ExperimentPatch,
    ExperimentSpec,
    WholeExperiment,
)
from .record import Draft
from .state import Experiment


async def create_experiment(service: Service, spec: ExperimentSpec) -> Experiment:
    def create(transaction: Transaction) -> Draft:
        arms = [(arm.name, arm) for arm in spec.arms]
        draft = Draft.create(transaction, new_id, spec.name, service.author, spec, arms)
        if definitions.find_experiment(transaction, spec.name):
            raise Problem("name_taken", f"name: {quoted(spec.name)} is taken. Choose another.")
        draft.save()
        return draft

    service.catalog.check_name(spec.name)
    with _new_id(service) as new_id:
        return saved(service, await service.writer.run(create))


def saved(service: Service, draft: Draft) -> Experiment:
    """It may have been deleted in the same group of writes."""
    if experiment := service.catalog.with_id(draft.id):
        return experiment
    if draft.is_new:
        return draft.as_created()
    raise unknown_experiment(draft.name)


async def put_experiment(
    service: Service, name: str, whole: WholeExperiment, dry_run: bool
) -> Draft:
    """Creates it, or changes what differs."""

    def put(transaction: Transaction) -> Draft:
        if draft := Draft.find(transaction, name, service.author):
            _bring_in_line(draft, whole)
        else:
            WholeExperiment.from_values({"name": name})  # for a name that only the address gives
            arms = [(arm.name, arm) for arm in whole.arms]
            draft = Draft.create(transaction, new_id, name, service.author, whole, arms)
        if dry_run:
            draft.check()
        else:
            draft.save()
        return draft

    service.catalog.check_name(name)
    if whole.name not in (None, name):
        raise Problem("conflict", "name: differs from the one in the address. Leave it out.")
    with _new_id(service) as new_id:
        return await service.writer.run(put)


def _bring_in_line(draft: Draft, whole: WholeExperiment) -> None:
    sent, stored = whole.model_dump(include=set(FIXED)), draft.config.model_dump()
    for field in FIXED:
        if field in whole.model_fields_set and sent[field] != stored[field]:
            raise Problem("conflict", f"{field}: {IS_FIXED}.")
    draft.load_arms(arm.name for arm in whole.arms)
    seen = set()
    for i, arm in enumerate(whole.arms):
        if arm.name in seen:
            raise invalid(f"arms[{i}].name: {quoted(arm.name)} is given twice. Rename one.")
        seen.add(arm.name)
        if old := draft.arm(arm.name):
            kept = {"state"} if old.paused_by and arm.state == "active" else set()
            fields = arm.model_fields_set - kept
            draft.change_arm(arm.name, arm, fields, arm.keep_counts, f"arms[{i}].")
        else:
            draft.add_arm(arm.name, arm, f"arms[{i}].")
    fields = whole.model_fields_set & Changeable.model_fields.keys()
    if draft.status.conclusion:
        fields.discard("state")
    draft.change({field: getattr(whole, field) for field in fields})


@contextmanager
def _new_id(service: Service) -> Iterator[int]:
    service.catalog.created_here.add(id := secrets.randbits(62))
    try:
        yield id
    finally:
        service.catalog.created_here.remove(id)


async def change_experiment(service: Service, name: str, patch: ExperimentPatch) -> Experiment:
    values = {field: getattr(patch, field) for field in patch.model_fields_set}
    return (await edit(service, name, lambda draft: draft.change(values)))[0]


async def conclude(service: Service, name: str, arm: str | None) -> Experiment:
    await service.writer.refresh()
    experiment = await service.experiment(name)
    await service.watcher.endings.conclude(experiment, "manual", arm, service.author)
    return experiment


async def delete_experiment(service: Service, name: str) -> None:
    """Frees the name at once. Upkeep removes the rows, a slice at a time."""

    def delete(transaction: Transaction) -> None:
        definitions.leave_tombstone(transaction, Draft.open(transaction, name, service.author).id)
        add_entries(transaction, [entries.experiment_deleted(service.author, name)])

    await service.writer.run(delete)


async def add_arm(service: Service, name: str, spec: ArmSpec) -> tuple[Experiment, Arm]:
    return await edit(service, name, lambda draft: draft.add_arm(spec.name, spec))


async def change_arm(
    service: Service, name: str, arm: str, patch: ArmPatch
) -> tuple[Experiment, Arm]:
    def change(draft: Draft) -> Arm:
        return draft.change_arm(arm, patch, patch.model_fields_set, patch.keep_counts)

    return await edit(service, name, change)


async def delete_arm(service: Service, name: str, arm: str) -> None:
    await edit(service, name, lambda draft: draft.delete_arm(arm))


async def edit[T](service: Service, name: str, job: Callable[[Draft], T]) -> tuple[Experiment, T]:
    def run(transaction: Transaction) -> tuple[Draft, T]:
        draft = Draft.open(transaction, name, service.author)
        result = job(draft)
        draft.save()
        return draft, result

    service.catalog.check_name(name)
    draft, result = await service.writer.run(run)
    return saved(service, draft), result
