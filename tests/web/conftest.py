"""A real Chromium, which can reach this machine and nothing else."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

# Names under .test stand for other sites; unlike loopback addresses, they are not secure contexts.
ARGUMENTS = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, "
    "EXCLUDE localhost",
]


@pytest.fixture(scope="session")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not on PATH")
    return path


@pytest.fixture(scope="module")
def browser(chromium):
    """Per module, because Playwright keeps an event loop running in this thread until it stops."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=ARGUMENTS)
