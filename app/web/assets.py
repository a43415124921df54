"""The dashboard's styles and scripts, and plotly.js from the package that is installed."""

import asyncio
import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from importlib.metadata import distribution
from mmap import ACCESS_READ, mmap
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


@contextmanager
def _mapped(file: Path) -> Iterator[mmap]:
    """A copy of plotly.js would stay in the worker's heap, even once freed."""
    with file.open("rb") as opened, mmap(opened.fileno(), 0, access=ACCESS_READ) as content:
        yield content


@cache
def address(name: str) -> str:
    with _mapped(_files()[name]) as content:
        return f"/dashboard/assets/{name}?v={sha256(content).hexdigest()[:10]}"


@cache
def map_styles_id() -> str:
    """Plotly adds inline styles for maps, which our policy forbids, unless this id is taken."""
    with _mapped(_files()["plotly.min.js"]) as content:
        found = re.search(rb'getElementById\("([0-9a-f]{64})"\)', content)
        return found[1].decode() if found else "map-styles"


@cache
def _gzipped(file: Path) -> bytes:
    with _mapped(file) as content:
        return gzip.compress(content, compresslevel=6, mtime=0)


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
