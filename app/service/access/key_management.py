"""Issuing and revoking keys."""

import secrets
from contextlib import suppress

from ...quoting import quoted
from ...settings import new_key
from ...store.engine.transaction import Transaction
from ...store.queries import definitions
from ...store.queries.activity import add_entries
from ...store.rows import KeyRow
from ..activity import entries
from ..runtime.service import Service
from ..schemas.errors import Problem
from ..schemas.specs import KeySpec
from .keys import Key, digest


async def issue_key(service: Service, spec: KeySpec) -> tuple[Key, str]:
    """The key's record, and the key itself, which is not kept."""
    id, secret = f"k{secrets.token_hex(6)}", new_key()
    hashed = digest(secret.encode())

    def issue(transaction: Transaction) -> None:
        row = KeyRow(id, spec.name, spec.role, hashed, transaction.now, False, spec.prefix)
        definitions.add_key(transaction, row)
        add_entries(transaction, [entries.key_created(service.author, row)])

    await service.writer.run(issue)
    return service.keyring.stored[hashed], secret


async def list_keys(service: Service) -> list[Key]:
    await service.writer.refresh()
    return sorted(service.keyring.stored.values(), key=lambda key: key.created_at)


async def revoke_key(service: Service, id: str) -> None:
    def revoke(transaction: Transaction) -> None:
        if not (id.isalnum() and (row := definitions.revoke_key(transaction, id))):
            detail = f"id: no key has the id {quoted(id)}. GET /keys lists them."
            raise Problem("unknown_key", detail)
        add_entries(transaction, [entries.key_revoked(service.author, row)])

    await service.writer.run(revoke)


async def revoke_revived_keys(service: Service) -> None:
    """This worker refuses them already. Through the database, other machines hear of it."""
    for id in list(service.keyring.revived):
        with suppress(Problem):  # another worker was quicker
            await revoke_key(service, id)
        service.keyring.revived.remove(id)
