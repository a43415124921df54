"""All of the dashboard's routes."""

from fastapi import APIRouter

from . import assets
from .pages import arms, elsewhere, experiments, files, keys, results, sign_in

router = APIRouter()
router.include_router(assets.router)
for part in (sign_in, results, experiments, arms, files, keys, elsewhere):
    router.include_router(part.pages.router)
