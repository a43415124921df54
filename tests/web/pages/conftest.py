import pytest
from playwright.sync_api import expect

from tests.support.dashboard import enter_key

expect.set_options(timeout=20_000)


@pytest.fixture
def server(shared_service):
    return shared_service


@pytest.fixture
def page(browser, server):
    """Signed in by keyboard, in Tokyo. `page.outside` lists its requests to other hosts.

    A test also fails on a script error or a breach of the CSP."""
    with browser.new_context(base_url=server.url, timezone_id="Asia/Tokyo") as context:
        page, errors = context.new_page(), []
        page.outside = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
        page.on("request", lambda r: r.url.startswith(server.url) or page.outside.append(r.url))
        page.goto("/")
        enter_key(page, server.key)
        yield page
        assert not errors
