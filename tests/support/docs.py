"""Running the manual's examples as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
CALL_THIS_SERVER = """
highdraw() {
  case $1 in upload | assign | export | report) set -- "$@" --url http://127.0.0.1:8000; esac
  command highdraw "$@"
}
"""


def blocks(page, language, section=""):
    """The code blocks of a page, or of the section with that heading."""
    text = (ROOT / page).read_text()
    if section:
        text = text.split(f"## {section}\n")[1].split("\n## ")[0]
    return [dedent(code) for code in re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)]


def run_page(page, server, section=""):
    return run_shell("".join(blocks(page, "sh", section)), server)


def run_shell(code, server, **variables):
    """In the folder above the server's data. A closing comment is text that its line must print."""
    folder = server.data_dir.parent
    if not (folder / "highdraw-data").exists():
        (folder / "highdraw-data").symlink_to(server.data_dir)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**server.environment, "PATH": path, "no_proxy": "*", **variables}
    helper = blocks("README.md", "sh")[0]
    code = (helper + CALL_THIS_SERVER + code).replace("http://127.0.0.1:8000", server.url)
    checked = re.sub(r"    # (.+)", lambda m: f" | grep -F '{m[1]}'", code)
    command = ["bash", "-euo", "pipefail", "-c", checked]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
