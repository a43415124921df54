"""Settings, read from HIGHDRAW_* environment variables."""

import os
import re
import secrets
from base64 import b64decode
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Self
from urllib.parse import quote

from pydantic import BeforeValidator, Field, HttpUrl, StringConstraints, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .limits import MOST_QUEUED

Networks = tuple[IPv4Network | IPv6Network, ...]
KeyText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class SettingsError(Exception):
    pass


def _networks(value: str | Networks) -> Networks:
    if not isinstance(value, str):
        return value
    return tuple(ip_network(part, strict=False) for part in value.replace(",", " ").split())


def _secret(value: str | None) -> bytes | None:
    if value is None:
        return None
    text = value.strip().removeprefix("whsec_").rstrip("=")
    if not re.fullmatch("[A-Za-z0-9+/]+", text) or len(text) % 4 == 1:
        raise ValueError("must be whsec_ and then Base64, as from: openssl rand -base64 32")
    return b64decode(f"{text}==")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HIGHDRAW_", env_ignore_empty=True)

    data_dir: Path = Path("highdraw-data")
    database_url: str | None = Field(None, repr=False)
    admin_key: KeyText | None = Field(None, repr=False)
    key: KeyText | None = Field(None, repr=False)  # for the commands that call a server
    trusted_proxies: Annotated[Networks, NoDecode, BeforeValidator(_networks)] = ()
    decisions_per_minute: int = Field(120, ge=1)
    rewards_per_hour: int = Field(20, ge=1)
    retention_days: float | None = Field(None, gt=0, le=36_500)
    webhook_url: HttpUrl | None = Field(None, repr=False)
    webhook_secret: Annotated[bytes | None, BeforeValidator(_secret)] = Field(None, repr=False)
    queue_limit: int = Field(4096, ge=2, le=MOST_QUEUED)

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            raise SettingsError(
                f"HIGHDRAW_{str(first['loc'][0]).upper()}: {first['msg']}"
            ) from None

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{quote(str(self.data_dir.absolute()))}/highdraw.db"

    @property
    def admin_key_file(self) -> Path:
        return self.data_dir / "admin.key"

    @property
    def revoked_keys_folder(self) -> Path:
        return self.data_dir / "revoked-keys"

    def current_admin_key(self) -> str | None:
        try:
            return self.admin_key or self.admin_key_file.read_text().strip() or None
        except FileNotFoundError:
            return None

    def write_admin_key(self) -> None:
        """The file appears whole or not at all, and only its owner can read it."""
        with NamedTemporaryFile("w", dir=self.data_dir, delete=False) as draft:
            draft.write(f"{new_key()}\n")
            draft.flush()
            os.fsync(draft.fileno())
        if os.geteuid() == 0:  # or a key replaced with sudo could not be read by the server
            folder = self.data_dir.stat()
            os.chown(draft.name, folder.st_uid, folder.st_gid)
        Path(draft.name).replace(self.admin_key_file)


def new_key() -> str:
    return f"hd_{secrets.token_hex(24)}"
