"""Issuing and revoking keys."""

import secrets

from ...quoting import quoted
from ...settings import new_key
from ...store.queries import definitions
from ..runtime.service import Service
from ..schemas.errors import Problem
from ..schemas.specs import KeySpec
from .keys import Key, digest


async def issue_key(service: Service, spec: KeySpec) -> tuple[Key, str]:
    """The key's record, and the key itself, which is not kept."""
    id, secret = f"k{secrets.token_hex(6)}", new_key()
    hashed = digest(secret.encode())
    await service.writer.run(lambda t: definitions.add_key(t, id, spec.name, spec.role, hashed))
    return service.keyring.stored[hashed], secret


async def list_keys(service: Service) -> list[Key]:
    await service.writer.refresh()
    return sorted(service.keyring.stored.values(), key=lambda key: key.created_at)


async def revoke_key(service: Service, id: str) -> None:
    if not (id.isalnum() and await service.writer.run(lambda t: definitions.revoke_key(t, id))):
        raise Problem("unknown_key", f"id: no key has the id {quoted(id)}. GET /keys lists them.")
