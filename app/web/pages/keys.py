"""Issuing and revoking keys."""

from fastapi import Response

from ...service.access import key_management
from ...service.schemas.errors import Problem
from ...service.schemas.specs import KeySpec
from ..routing import Pages
from ..visit import Visit, redirect

KEYS = "/dashboard/keys"

pages = Pages()


@pages.get(KEYS, "admin")
async def keys_page(visit: Visit, secret: str | None = None) -> Response:
    keys = await key_management.list_keys(visit.service)
    return await visit.show("keys.html", keys=keys, secret=secret)


@pages.post(KEYS, "admin", again=keys_page)
async def issue(visit: Visit) -> Response:
    """Answers with the page itself: a redirect could not carry the key, which is not kept."""
    values = {"name": visit.typed("name"), "role": visit.typed("role")}
    spec = KeySpec.from_values(values | {"prefix": visit.typed("prefix") or None})
    if any(key.name == spec.name for key in await key_management.list_keys(visit.service)):
        raise Problem(
            "name_taken",
            "name: a key of this name is in use. Choose another name or, if you have just "
            "created it and missed the key, revoke it first.",
        )
    _, secret = await key_management.issue_key(visit.service, spec)
    visit.form.clear()
    return await keys_page(visit, secret)


@pages.post(f"{KEYS}/revoke", "admin", again=keys_page)
async def revoke(visit: Visit) -> Response:
    await key_management.revoke_key(visit.service, visit.typed("id"))
    return redirect(KEYS, done="revoked")
