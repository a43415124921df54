"""The HTTP client of the commands and of the replay."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from json import JSONDecodeError
from typing import Any, Self

import httpx

from .settings import Settings, SettingsError

DEFAULT_URL = "http://127.0.0.1:8000"
TIMEOUT = httpx.Timeout(600, connect=5)  # a large upload is answered only once it is applied


class ClientError(Exception):
    """A refusal, with its `code`, or a failure to reach the server."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Client:
    def __init__(self, url: str, key: str) -> None:
        self.url = url.rstrip("/")
        self._http = httpx.Client(
            base_url=self.url,
            headers={b"Authorization": b"Bearer " + key.encode()},
            timeout=TIMEOUT,
            trust_env=not _is_loopback(url),  # a proxy must not see a key meant for this machine
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def call(self, method: str, path: str, **options: Any) -> Any:
        """The answer's JSON, or None if it is empty. `options` are httpx's."""
        with self.stream(method, path, **options) as response:
            return response.json() if response.read() else None

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise self._refusal(response)
                yield response
        except (httpx.HTTPError, JSONDecodeError) as error:
            raise ClientError(
                f"No usable answer from {self.url} ({error}). Is Highdraw running there?"
            ) from None

    def _refusal(self, response: httpx.Response) -> ClientError:
        response.read()
        if response.headers.get("content-type") != "application/problem+json":
            return ClientError(
                f"{self.url} answered {response.status_code} {response.reason_phrase}."
            )
        problem = response.json()
        return ClientError(problem["detail"], problem["code"])


def connect(url: str | None = None) -> Client:
    """Uses HIGHDRAW_KEY, HIGHDRAW_ADMIN_KEY or else admin.key, which never leaves this machine."""
    url = url or DEFAULT_URL
    try:
        settings = Settings.from_environment()
        admin_key = settings.current_admin_key() if _is_loopback(url) else settings.admin_key
    except (SettingsError, OSError) as error:
        raise ClientError(str(error)) from None
    if (key := settings.key or admin_key) is None:
        hint = f", or run this where {settings.admin_key_file} is" if _is_loopback(url) else ""
        raise ClientError(f"No key for {url}: set HIGHDRAW_KEY{hint}.")
    return Client(url, key)


def _is_loopback(url: str) -> bool:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise ClientError(f"{url!r} is not an address like {DEFAULT_URL}.")
    try:
        return address.host == "localhost" or ip_address(address.host).is_loopback
    except ValueError:
        return False
