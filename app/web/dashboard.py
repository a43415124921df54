"""All of the dashboard's routes."""

from fastapi import APIRouter

from . import assets, results, sign_in

router = APIRouter()
router.include_router(assets.router)
for part in (sign_in, results):
    router.include_router(part.pages.router)
