"""Work that goes on between requests."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from time import monotonic

from ...clock import DAY, SECOND
from ...store.engine.change_feed import PACKED_AT_ONCE, read_packed
from ...store.engine.session import StorageError
from ...store.maintenance import deletion, retention
from ...store.queries import activity
from ...store.queries.labels import last_dispensable_use, prune_labels
from ...store.queries.metric_periods import end_of_merge, plan_merge, save_merge
from ..access.key_management import revoke_revived_keys
from ..activity.webhook import Webhook
from ..experiments.state import Experiment
from .service import Service

log = logging.getLogger("highdraw")

PAUSE_SECONDS = 0.02  # between slices, or other processes would never get SQLite's lock
PRUNE_SECONDS = 600
PACK_SECONDS = 5


class Upkeep:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._started = service.clock(), monotonic()

    def jobs(self) -> list[Coroutine[None, None, None]]:
        service, watcher = self._service, self._service.watcher
        jobs = [
            _every(0.25, self._reload_admin_key),
            _every(1, partial(revoke_revived_keys, service)),
            _every(1, self._save_unrecorded),
            _every(0.25, self._merge_periods),
            _every(0.25, self._finish_deletions),
            _every(PACK_SECONDS, self._pack_concluded),
            _every(0, service.fitter.refit_stale),
            _every(0.05, service.trainer.keep_up),
            _every(PRUNE_SECONDS, self._prune),
            _every(0.25, watcher.end_those_due),
            _every(0.25, watcher.enforce_guardrails),
            _every(0.5, watcher.review_silences),
            _every(1, watcher.sort_changes),
            _every(0.5, watcher.announce_winners),
        ]
        if service.settings.webhook_url:
            jobs.append(_every(1, Webhook(service).send_those_due))
        return jobs

    async def _reload_admin_key(self) -> None:
        await asyncio.to_thread(self._service.keyring.load_admin_key)

    async def _save_unrecorded(self) -> None:
        await self._service.departures.save()
        await self._service.unrecorded.save()
        if self._service.writer.failing:
            await self._service.writer.probe()

    async def _merge_periods(self) -> None:
        for experiment in list(self._service.period_cache.grown):
            await self._service.period_cache.bound(experiment)

    async def _finish_deletions(self) -> None:
        service = self._service
        while service.catalog.deletions_to_finish:
            deletions = service.catalog.deletions_to_finish
            for experiment in await service.database.read(deletion.unfinished_deletions):
                while await service.writer.run(
                    partial(deletion.purge_slice, experiment=experiment)
                ):
                    await asyncio.sleep(PAUSE_SECONDS)
            service.catalog.deletions_to_finish -= deletions

    async def _pack_concluded(self) -> None:
        archive = self._service.catalog.archive
        waiting = list(archive.changed)
        for i in range(0, len(waiting), PACKED_AT_ONCE):
            versions = {each.id: (each, each.version) for each in waiting[i : i + PACKED_AT_ONCE]}
            for packed in await self._service.database.read(partial(read_packed, ids=[*versions])):
                experiment, version = versions[packed.id]
                # A change that the feed has brought meanwhile may not be in it.
                if experiment in archive.changed and experiment.version == version:
                    archive.note_packed(experiment, packed)

    async def _prune(self) -> None:
        service, days = self._service, self._service.settings.retention_days
        service.labels.clear()  # so that the labels still in use are marked as such
        ids = list(service.catalog.by_id)
        if days is not None:
            too_old = self._cautious_now() - int(days * DAY)
            await self._prune_activity(too_old)
            old = await service.database.read(partial(retention.with_old_decisions, before=too_old))
            ids += old.difference(ids)  # which are packed
        for experiment in filter(None, map(service.catalog.with_id, ids)):
            if experiment.metrics:
                await self._merge_metric_periods(experiment)
            before = 0
            if days is not None:
                before = self._cautious_now() - max(int(days * DAY), experiment.window)
                await self._prune_decisions(experiment, before)
            if experiment.layouts:
                # A label's use is noted only once in each round.
                await self._prune_labels(experiment, before - 2 * PRUNE_SECONDS * SECOND)

    async def _prune_activity(self, before: int) -> None:
        while await self._service.database.read(partial(activity.has_items_before, time=before)):
            await self._service.writer.run(partial(activity.prune_items, time=before))
            await asyncio.sleep(PAUSE_SECONDS)

    async def _merge_metric_periods(self, experiment: Experiment) -> None:
        service, closed_by = self._service, self._cautious_now() - experiment.window
        find = partial(end_of_merge, experiment=experiment.id, closed_by=closed_by)
        if (end := await service.database.read(find)) is None:
            return
        silences = await service.silences.in_doubt(experiment)
        metrics = [(each.kind, each.min is not None) for each in experiment.measures[1:]]
        plan = partial(plan_merge, experiment.id, metrics, experiment.tracked, end, silences)
        if merge := await service.database.read(plan):
            await service.writer.run(partial(save_merge, merge=merge))

    async def _prune_decisions(self, experiment: Experiment, before: int) -> None:
        service = self._service
        is_due = partial(retention.has_decision_before, experiment=experiment.id, before=before)
        retains = bool(experiment.layouts) or experiment.is_targeted or experiment.tagged
        after = 0 if await service.database.read(is_due) else None
        while after is not None:
            part = retention.Pruning(experiment.id, experiment.kind, after, before, retains)
            [after] = await service.writer.submit(retention.prune, [part])
            await asyncio.sleep(PAUSE_SECONDS)

    async def _prune_labels(self, experiment: Experiment, before: int) -> None:
        service = self._service
        find = partial(last_dispensable_use, experiment=experiment.id, before=before)
        if (until := await service.database.read(find)) is None:
            return
        keep = await service.trainer.values_told_apart(experiment)
        prune = partial(prune_labels, experiment=experiment.id, used_until=until, keep=keep)
        after: int | None = 0
        while after is not None:
            after = await service.writer.run(partial(prune, after=after))
            await asyncio.sleep(PAUSE_SECONDS)

    def _cautious_now(self) -> int:
        """No later than the time that has really passed allows, should the clock jump ahead."""
        then, since = self._started
        return min(self._service.clock(), then + int((monotonic() - since) * SECOND))


async def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except StorageError:
            await asyncio.sleep(1)  # the writer has reported it
        except Exception:
            log.exception("Upkeep failed, and will be tried again")
            await asyncio.sleep(10)
        else:
            await asyncio.sleep(seconds)
