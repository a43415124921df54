#!/usr/bin/env python3
"""Builds what is served as /highdraw.js from app/web/script/source. Run `scripts/setup dev` first.

The result is committed, so that installing Highdraw needs no JavaScript tools.
"""

import subprocess
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).parents[1]
ESBUILD = ROOT / "node_modules" / ".bin" / "esbuild"
FOLDER = ROOT / "app" / "web" / "script"
BUILT = FOLDER / "highdraw.min.js"
OLDEST = {"Chrome": "86", "Edge": "86", "Firefox": "78", "Safari": "14.1"}


def first_line() -> str:
    """Names the sources, so that a test can tell a stale build whatever esbuild's version."""
    sources = "".join(file.read_text("utf-8") for file in sorted(FOLDER.glob("source/*.js")))
    return f"// Highdraw {sha256(sources.encode()).hexdigest()[:8]}"


if __name__ == "__main__":
    targets = ",".join(name.lower() + version for name, version in OLDEST.items())
    options = ["--bundle", "--minify", f"--target={targets}", f"--banner:js={first_line()}"]
    # All of them have `?.`, which esbuild spells out only for a bug in `f?.(...list)`. Avoid that.
    options.append("--supported:optional-chain=true")
    subprocess.run([ESBUILD, FOLDER / "source/main.js", *options, f"--outfile={BUILT}"], check=True)
