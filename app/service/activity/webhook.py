"""Posting notices from the outbox, as the Standard Webhooks specification describes.

The address is a secret, since anyone who has it can post to the team's chat. It is never logged.
"""

import asyncio
import hmac
import logging
import time
from base64 import b64encode
from functools import partial

import httpx
from pydantic_core import to_json

from ...clock import DAY, SECOND
from ...store.queries import activity
from ...store.queries.activity import StoredEntry
from ..runtime.service import Service
from .listing import item_view

log = logging.getLogger("highdraw")

ANSWER_SECONDS = 10
CLAIM = (ANSWER_SECONDS + 5) * SECOND  # after which another worker takes over from one that died
LONGEST_WAIT = 60 * SECOND  # between attempts
LAST_ATTEMPT = 7 * DAY


class Webhook:
    def __init__(self, service: Service) -> None:
        self._service, self._failing = service, False
        self._url, self._secret = str(service.settings.webhook_url), service.settings.webhook_secret
        for library in ("httpx", "httpcore"):  # which log the addresses that they call
            logging.getLogger(library).setLevel(logging.WARNING)

    async def send_those_due(self) -> None:
        service = self._service
        if not await service.database.read(partial(activity.next_due, now=service.clock())):
            return
        # Loading the certificates takes a while, and selects must not wait for it.
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client:
            while claimed := await service.writer.run(partial(activity.claim_next, span=CLAIM)):
                await self._attempt(client, *claimed)

    async def _attempt(self, client: httpx.AsyncClient, item: StoredEntry, attempts: int) -> None:
        failure = await self._post(client, item)
        if failure and not self._failing:
            log.warning("The webhook failed (%s). Its notices are kept and sent again", failure)
        elif self._failing and not failure:
            log.info("The webhook has recovered")
        self._failing, run = bool(failure), self._service.writer.run
        if failure and self._service.clock() < item.at + LAST_ATTEMPT:
            wait = min(SECOND << min(attempts, 10), LONGEST_WAIT)
            await run(partial(activity.postpone, id=item.id, attempts=attempts, span=wait))
            return
        if failure:
            log.error("The webhook has refused item %s of the activity for a week", item.id)
        await run(partial(activity.stop_sending, id=item.id))

    async def _post(self, client: httpx.AsyncClient, item: StoredEntry) -> str | None:
        """What went wrong, if anything did."""
        body, id, timestamp = to_json(item_view(item)), str(item.id), str(int(time.time()))
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": timestamp,
        }
        if self._secret:
            digest = hmac.digest(self._secret, f"{id}.{timestamp}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{b64encode(digest).decode()}"
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                return None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
