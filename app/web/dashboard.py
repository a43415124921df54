"""All of the dashboard's routes."""

from fastapi import APIRouter

from . import assets
from .pages import activity, arms, elsewhere, experiments, files, keys, listing, results, sign_in

PARTS = (sign_in, listing, results, activity, experiments, arms, files, keys, elsewhere)

router = APIRouter()
router.include_router(assets.router)
for part in PARTS:
    router.include_router(part.pages.router)
