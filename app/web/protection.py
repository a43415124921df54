"""What keeps other web pages from using a person's sign-in: the cookie, a check and headers."""

import re

from fastapi import Request, Response

from ..clock import SECOND
from ..service.access.sign_ins import LIFETIME
from ..service.schemas.errors import Problem

# Plotly adds empty style elements, and fills them through the CSS object model.
EMPTY = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self' {EMPTY}; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; img-src 'self' data:"
)
POLICY_WITH_OUTSIDE_IMAGES = f"{POLICY} http: https:"
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, our own forms would send Origin: null
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
# Over TLS, this prefix keeps a subdomain from planting a cookie of the same name.
HOST_ONLY = "__Host-"


def _forwarded(request: Request, name: str) -> str:
    return request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip().lower()


def over_tls(request: Request) -> bool:
    """Believed from anyone: a false claim only makes the sender's own cookie stricter."""
    return "https" in (request.scope["scheme"], _forwarded(request, "proto"))


def own_origin(request: Request) -> str:
    host = _forwarded(request, "host") or request.headers.get("host", "").lower()
    return f"{'https' if over_tls(request) else 'http'}://{host}"


def check_same_origin(request: Request, *, allow_programs: bool) -> None:
    """SameSite alone would admit other ports and subdomains.

    Browsers send Sec-Fetch-Site over TLS and to loopback, and Origin with every POST.
    """
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        allowed = site in ("same-origin", "none")
    else:
        allowed = allow_programs if origin is None else origin == own_origin(request)
    if not allowed:
        raise Problem(
            "forbidden",
            "This form was not sent from the dashboard itself, so nothing was changed. If you did "
            "send it from here, the proxy in front of Highdraw must pass on the Host header.",
        )


def local_path(address: str) -> str:
    """`address` if it can only lead to this server, and otherwise the front page."""
    return address if re.fullmatch(r"/(?!/)[!-\[\]-~]{0,2000}", address) else "/"


def _cookie_name(request: Request) -> str:
    """Cookies ignore ports, so each database has its own name: a demo signs nobody else out."""
    return f"highdraw-{request.scope['service'].signer.visitor(0, 'cookie') & 0xFFFFFF:06x}"


def ticket_of(request: Request) -> str | None:
    name = _cookie_name(request)
    plain = None if over_tls(request) else request.cookies.get(name)
    return request.cookies.get(HOST_ONLY + name, plain)


def set_ticket(request: Request, response: Response, ticket: str) -> None:
    """An empty ticket removes the cookie."""
    secure = over_tls(request) or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(
        HOST_ONLY * secure + _cookie_name(request),
        ticket,
        max_age=LIFETIME // SECOND if ticket else 0,
        secure=secure,
        httponly=True,
        samesite="lax",
    )
