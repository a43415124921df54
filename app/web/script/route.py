"""Serving /highdraw.js."""

import gzip
from hashlib import sha256
from importlib.resources import files

from fastapi import APIRouter, Request, Response

SOURCE = files(__package__).joinpath("highdraw.min.js").read_bytes()
GZIPPED = gzip.compress(SOURCE, mtime=0)
ETAG = f'"{sha256(SOURCE).hexdigest()[:16]}"'
HEADERS = {
    "Cache-Control": "public, max-age=3600, stale-while-revalidate=86400",
    "ETag": f"W/{ETAG}",  # weak, since both encodings share it
    "Vary": "Accept-Encoding",
    "Access-Control-Allow-Origin": "*",  # for a tag with `integrity` or `crossorigin`
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter()


@router.api_route("/highdraw.js", methods=["GET", "HEAD"], include_in_schema=False)
async def script(request: Request) -> Response:
    if ETAG in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=HEADERS)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(GZIPPED, 200, HEADERS | {"Content-Encoding": "gzip"}, "text/javascript")
    return Response(SOURCE, 200, HEADERS, "text/javascript")
