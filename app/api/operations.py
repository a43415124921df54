"""Keys, activity, health and monitoring."""

import asyncio
from time import monotonic
from typing import Annotated, Literal, TypedDict
from urllib.parse import urlencode

from fastapi import Path, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ..clock import to_text
from ..monitoring import exposition
from ..service.access import key_management
from ..service.access.keys import Key
from ..service.activity.listing import ItemView, list_activity
from ..service.schemas.errors import Problem
from ..service.schemas.specs import ActivityQuery, KeySpec, Role
from .call import Caller
from .endpoint import Endpoints

endpoints = Endpoints("Operations")


class KeyView(TypedDict):
    id: str
    name: str
    role: Role
    prefix: str | None
    created_at: str


class NewKey(KeyView):
    key: str


class KeyList(TypedDict):
    items: list[KeyView]


class Activity(TypedDict):
    """`next` is the address of the next page, if there is one."""

    items: list[ItemView]
    next: str | None


class Health(TypedDict):
    status: Literal["ok"]


def _view(key: Key) -> KeyView:
    created_at = to_text(key.created_at)
    return KeyView(
        id=key.id, name=key.name, role=key.role, prefix=key.prefix, created_at=created_at
    )


@endpoints.add(
    "POST", "/keys", "admin", status=201, examples={"Shop": {"name": "shop", "role": "serve"}}
)
async def create_key(call: Caller, body: KeySpec) -> NewKey:
    """Create a key.

    It is shown this once: only its hash is stored.
    """
    key, secret = await key_management.issue_key(call.service, body)
    return {**_view(key), "key": secret}


@endpoints.add("GET", "/keys", "admin")
async def list_keys(call: Caller) -> KeyList:
    """List the keys made through this API."""
    return {"items": [_view(key) for key in await key_management.list_keys(call.service)]}


@endpoints.add("DELETE", "/keys/{id}", "admin", status=204)
async def revoke_key(call: Caller, id: Annotated[str, Path(examples=["paste an id"])]) -> None:
    """Revoke a key."""
    await key_management.revoke_key(call.service, id)


@endpoints.add("GET", "/activity", "read")
async def read_activity(call: Caller, query: Annotated[ActivityQuery, Query()]) -> Activity:
    """Read what has happened, newest first."""
    items, last = await list_activity(call.service, query)
    asked = query.model_dump(exclude_defaults=True) | {"before": last}
    return {"items": items, "next": None if last is None else f"/activity?{urlencode(asked)}"}


@endpoints.add("GET", "/healthz", None)
async def health(call: Caller) -> Health:
    """Whether the server is up, and so can serve arms."""
    return {"status": "ok"}


@endpoints.add("GET", "/readyz", None)
async def readiness(call: Caller) -> Health:
    """Whether the server can also record: 503 unless a commit works."""
    await call.service.writer.probe(give_up_at=monotonic() + call.service.page_patience())
    return {"status": "ok"}


@endpoints.add("GET", "/metrics", "read", response_class=PlainTextResponse)
async def metrics(call: Caller) -> Response:
    """Read the metrics, in Prometheus's format."""
    if call.service.catalog.prefix:
        detail = "Authorization: these count all experiments together. Use a key with no prefix."
        raise Problem("forbidden", detail)
    return Response(await asyncio.to_thread(exposition), media_type=CONTENT_TYPE_PLAIN_0_0_4)
