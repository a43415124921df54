"""Who may do what. Keys are long and random, so a plain hash protects them."""

import logging
from hashlib import sha256
from typing import NamedTuple, cast

from ...settings import Settings
from ...store.rows import KeyRow
from ..schemas.errors import NotKnownHere, Problem
from ..schemas.specs import Role

log = logging.getLogger("highdraw")

GRANTS: dict[Role, tuple[Role, ...]] = {
    "serve": ("serve",),
    "read": ("read",),
    "edit": ("read", "edit"),
    "admin": ("serve", "read", "edit", "admin"),
}


class Key(NamedTuple):
    id: str
    name: str
    role: Role
    digest: bytes
    created_at: int
    prefix: str | None = None

    def require(self, role: Role) -> None:
        if role not in GRANTS[self.role]:
            able = " or ".join(name for name, grants in GRANTS.items() if role in grants)
            detail = f"Authorization: this key's role is {self.role}. Use one whose role is {able}."
            raise Problem("forbidden", detail)


def digest(secret: bytes) -> bytes:
    return sha256(secret).digest()


class Keyring:
    """The stored keys, and the admin key, which belongs to this machine and not to the database."""

    def __init__(self, settings: Settings) -> None:
        self.stored: dict[bytes, Key] = {}
        self.revived: set[str] = set()  # the ids of revoked keys that a restore has brought back
        self._settings = settings
        self._admin: Key | None = None
        self.load_admin_key()

    def load_admin_key(self) -> None:
        secret = self._settings.current_admin_key()
        self._admin = Key("admin", "admin", "admin", digest(secret.encode()), 0) if secret else None

    def install(self, row: KeyRow) -> None:
        # A restored backup forgets later revocations, so each is also marked outside the database.
        mark = self._settings.revoked_keys_folder / row.id
        if row.revoked:
            self.stored.pop(row.digest, None)
            try:
                mark.parent.mkdir(exist_ok=True)
                mark.touch()
            except OSError as error:
                log.warning("A restored backup could bring a revoked key back: %s", error)
        elif mark.exists():
            self.revived.add(row.id)
        else:
            role = cast(Role, row.role)
            key = Key(row.id, row.name, role, row.digest, row.created_at, row.prefix)
            self.stored[row.digest] = key

    def find(self, digest: bytes, refusal: str) -> Key:
        admin = self._admin
        key = admin if admin and admin.digest == digest else self.stored.get(digest)
        if key is None:
            raise NotKnownHere("unauthorized", refusal)
        return key
