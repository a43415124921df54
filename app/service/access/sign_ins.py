"""Signing in to the dashboard: a key is exchanged for a ticket, which is not itself a key."""

import secrets
from contextlib import suppress

from ...clock import DAY
from ...store.queries import sign_ins
from ..runtime.service import Service
from ..schemas.errors import NotKnownHere
from .keys import Key, digest

LIFETIME = 7 * DAY


async def sign_in(service: Service, secret: str) -> str:
    key = await _key(service, digest(secret.strip().encode()))
    key.require("read")
    ticket = secrets.token_hex(32)
    hashed = digest(ticket.encode())
    await service.writer.run(lambda t: sign_ins.add(t, hashed, key.digest, LIFETIME))
    return ticket


async def signed_in(service: Service, ticket: str) -> Key | None:
    """Asks the database every time, so that signing out takes effect on every worker at once."""
    hashed, now = digest(ticket.encode()), service.clock()
    found = await service.database.read(lambda s: sign_ins.key_digest(s, hashed, now))
    with suppress(NotKnownHere):
        return await _key(service, found) if found else None
    return None


async def sign_out(service: Service, ticket: str) -> None:
    await service.writer.run(lambda t: sign_ins.remove(t, digest(ticket.encode())))


async def _key(service: Service, hashed: bytes) -> Key:
    refusal = "key: is wrong or has been revoked. Paste the whole key."
    return await service.find(lambda: service.keyring.find(hashed, refusal))
