"""Finding out who is calling: the holder of a key, or a page in a browser."""

from ..service.access import keyless
from ..service.access.keyless import KeylessCaller
from ..service.access.keys import digest
from ..service.schemas.errors import Problem
from ..service.schemas.specs import Role
from .addresses import FORWARDED_BYTES, Addresses
from .agents import AGENT_BYTES, is_bot, is_scanner
from .call import Call

PREFETCH_HEADERS = frozenset({b"sec-purpose", b"purpose", b"x-purpose", b"x-moz"})
WRONG_KEY = "Authorization: the key is wrong or revoked. Send Bearer KEY."


def admit(call: Call, role: Role, allows_keyless: bool) -> None:
    """Sets the call's `key` or its `keyless`, or refuses it."""
    if b"authorization" in call.headers:
        scheme, _, secret = call.headers[b"authorization"].partition(b" ")
        if scheme.lower() != b"bearer":
            raise Problem("unauthorized", "Authorization: write the word Bearer before the key.")
        call.key = call.service.keyring.find(digest(secret.strip()), WRONG_KEY)
        call.key.require(role)
        call.service = call.service.acting_for(call.key)
    elif allows_keyless and b"origin" in call.headers:
        if listed_origin(call) is None:
            raise keyless.origin_refused(call.headers[b"origin"].decode("latin-1"))
        call.keyless = keyless_caller(call)
    else:
        raise keyless.needs_key("Authorization: this call")


def admit_anyone(call: Call) -> None:
    """For a link: a key that may serve lifts the filters, and any other is no obstacle."""
    try:
        admit(call, "serve", allows_keyless=False)
    except Problem:
        caller = keyless_caller(call)
        call.keyless = caller._replace(automated=caller.automated or is_scanner(_agent(call)))


def is_prefetch(call: Call) -> bool:
    return not PREFETCH_HEADERS.isdisjoint(call.headers)


def listed_origin(call: Call) -> bytes | None:
    origin = call.headers.get(b"origin")
    return origin if origin and origin.decode("latin-1") in call.service.catalog.origins else None


def keyless_caller(call: Call) -> KeylessCaller:
    headers, scope = call.headers, call.scope
    forwarded = b""
    if b"x-forwarded-for" in headers:
        forwarded = b",".join([v for name, v in scope["headers"] if name == b"x-forwarded-for"])
    addresses: Addresses = scope["addresses"]
    peer = scope["client"][0] if scope["client"] else ""
    automated = scope["method"] == "HEAD" or is_prefetch(call) or is_bot(_agent(call))
    origin = headers.get(b"origin", b"").decode("latin-1")
    return KeylessCaller(origin, addresses.limited(peer, forwarded[-FORWARDED_BYTES:]), automated)


def _agent(call: Call) -> bytes:
    return call.headers.get(b"user-agent", b"")[:AGENT_BYTES]
