"""Which address a keyless request comes from, as far as that can be believed."""

import logging
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from ..settings import Networks

log = logging.getLogger("highdraw")

# Not `is_private`, which also covers reserved ranges that no proxy of one's own would have.
PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
LINK_LOCAL = ("169.254.0.0/16", "fe80::/10")
LOOPBACK = ("127.0.0.0/8", "::1")
UNLIMITED = tuple(map(ip_network, LOOPBACK + PRIVATE + LINK_LOCAL))
FORWARDED_BYTES = 512  # from the end, where our own proxies write


class Addresses:
    def __init__(self, trusted: Networks) -> None:
        # A peer that has no limit itself gains nothing by naming another address.
        self._trusted = (*UNLIMITED, *trusted)
        self._warned = False
        self.limited = lru_cache(20_000)(self._limited)

    def _limited(self, peer: str, forwarded: bytes) -> str | None:
        """What the limits count this caller as, or None if none applies."""
        address = _parse(peer)
        hops = forwarded.decode("latin-1").split(",") if forwarded else []
        if hops and not _within(address, self._trusted) and not self._warned:
            self._warned = True
            log.warning(
                "Ignoring X-Forwarded-For from %s. If that is your proxy, list it in "
                "HIGHDRAW_TRUSTED_PROXIES.",
                peer,
            )
        while hops and _within(address, self._trusted):
            address = _parse(hops.pop().strip())
        if address is None or _within(address, UNLIMITED):
            return None
        return str(address) if address.version == 4 else address.packed[:8].hex()


def _within(address: IPv4Address | IPv6Address | None, networks: Networks) -> bool:
    return address is not None and any(address in network for network in networks)


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    if text.startswith("[") or text.count(":") == 1:  # some proxies add the port
        text = text.rpartition("]" if text.startswith("[") else ":")[0].removeprefix("[")
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
