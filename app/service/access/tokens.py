"""Decision tokens and visitor hashes, both keyed with the database's secret."""

from hashlib import blake2s
from hmac import compare_digest
from struct import Struct

from ..schemas.errors import unknown_decision

PREFIX = "d1"  # the letter keeps spreadsheets from seeing a number; the digit is the version
_IDS = Struct(">QQI")  # experiment, decision and arm
_MAC_BYTES = 10
_LENGTH = len(PREFIX) + 2 * (_IDS.size + _MAC_BYTES)
_IDS_PART = slice(len(PREFIX), -2 * _MAC_BYTES)


class Signer:
    def __init__(self, secret: bytes) -> None:
        self._token_mac = blake2s(key=secret, digest_size=_MAC_BYTES, person=b"token")
        self._visitor_mac = blake2s(key=secret, digest_size=8, person=b"visitor")

    def token(self, experiment: int, decision: int, arm: int) -> str:
        return self._signed(_IDS.pack(experiment, decision, arm))

    def _signed(self, ids: bytes) -> str:
        mac = self._token_mac.copy()
        mac.update(ids)
        return PREFIX + (ids + mac.digest()).hex()

    def read(self, token: str) -> tuple[int, int, int]:
        """The experiment, decision and arm of a genuine token."""
        if len(token) == _LENGTH:
            try:
                ids = bytes.fromhex(token[_IDS_PART])
                if compare_digest(token, self._signed(ids)):
                    return _IDS.unpack(ids)
            except ValueError, TypeError:
                pass
        raise unknown_decision()

    def visitor(self, experiment: int, visitor: str) -> int:
        """Differs between experiments, so that the log does not link a person across them."""
        mac = self._visitor_mac.copy()
        mac.update(f"{experiment} {visitor}".encode())
        return int.from_bytes(mac.digest(), signed=True)
