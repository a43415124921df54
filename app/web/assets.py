"""The dashboard's styles and scripts, and plotly.js from the package that is installed."""

import asyncio
import gzip
import re
from functools import cache
from hashlib import sha256
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse

MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Cache-Control": "public, max-age=31536000, immutable",  # each address holds a version
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter(include_in_schema=False)


@cache
def _files() -> dict[str, Path]:
    # Found without importing plotly, which would cost every worker memory.
    plotly = Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
    return {file.name: file for file in [plotly, *Path(__file__).with_name("static").iterdir()]}


@cache
def address(name: str) -> str:
    return f"/dashboard/assets/{name}?v={sha256(_files()[name].read_bytes()).hexdigest()[:10]}"


@cache
def map_styles_id() -> str:
    """Plotly adds inline styles for maps, which our policy forbids, unless this id is taken."""
    found = re.search(
        rb'getElementById\("([0-9a-f]{64})"\)', _files()["plotly.min.js"].read_bytes()
    )
    return found[1].decode() if found else "map-styles"


@cache
def _gzipped(file: Path) -> bytes:
    return gzip.compress(file.read_bytes(), compresslevel=6, mtime=0)


@router.get("/dashboard/assets/{name}")
async def asset(request: Request, name: str) -> Response:
    file = _files().get(name)
    if file is None or file.suffix not in MEDIA_TYPES:
        raise HTTPException(404)
    media_type = MEDIA_TYPES[file.suffix]
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return FileResponse(file, headers=HEADERS, media_type=media_type)
    content = await asyncio.to_thread(_gzipped, file)
    return Response(content, 200, HEADERS | {"Content-Encoding": "gzip"}, media_type)
