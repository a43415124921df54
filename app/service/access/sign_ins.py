"""Signing in to the dashboard: a key is exchanged for a ticket, which is not itself a key."""

import secrets

from ...clock import DAY
from ...store.queries import sign_ins
from ..runtime.service import Service
from ..schemas.errors import Problem
from .keys import Key, digest

LIFETIME = 7 * DAY


async def sign_in(service: Service, secret: str) -> str:
    key = await _key(service, digest(secret.strip().encode()))
    if key is None:
        raise Problem("unauthorized", "key: is wrong or has been revoked. Paste the whole key.")
    key.require("read")
    ticket = secrets.token_hex(32)
    hashed = digest(ticket.encode())
    await service.writer.run(lambda t: sign_ins.add(t, hashed, key.digest, LIFETIME))
    return ticket


async def signed_in(service: Service, ticket: str) -> Key | None:
    """Asks the database every time, so that signing out takes effect on every worker at once."""
    hashed, now = digest(ticket.encode()), service.clock()
    found = await service.database.read(lambda s: sign_ins.key_digest(s, hashed, now))
    return await _key(service, found) if found else None


async def sign_out(service: Service, ticket: str) -> None:
    await service.writer.run(lambda t: sign_ins.remove(t, digest(ticket.encode())))


async def _key(service: Service, hashed: bytes) -> Key | None:
    if service.keyring.find(hashed) is None:
        await service.writer.refresh()  # another worker may just have issued it
    return service.keyring.find(hashed)
