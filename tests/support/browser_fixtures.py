"""Real browsers, which can reach this machine and nothing else."""

import shutil
from itertools import count
from threading import Thread

import pytest
from playwright.sync_api import sync_playwright

from highdraw.lab.server import temporary_server
from tests.support.api import Api
from tests.support.browser import AGENT, ARGUMENTS, UNUSED_FEATURES, Shop, Site, Tab
from tests.support.firefox import running_firefox

_numbers = count()
# Our list of features to disable replaces Playwright's own, of which these matter here.
_OFF_FOR_PLAYWRIGHT = (
    "AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,"
    "PreconnectToSearch,AimEnabled,DestroyProfileOnBrowserClose,ThirdPartyStoragePartitioning"
)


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
        arguments = [*ARGUMENTS, f"--disable-features={UNUSED_FEATURES},{_OFF_FOR_PLAYWRIGHT}"]
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)


@pytest.fixture(scope="session")
def shared_service():
    with temporary_server() as server, Api(server.url, server.key) as server.api:
        yield server


@pytest.fixture
def shop(shared_service):
    with Site(shared_service.url) as site:
        Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield Shop(shared_service, site, f"ads-{next(_numbers)}")
        for event in [site.passing_calls_on, *site.held.values()]:
            event.set()
        site.shutdown()


@pytest.fixture
def new_tab(browser):
    """Each is another visitor. No page may raise an error."""
    tabs = []

    def open_tab(user_agent=AGENT):
        viewport = {"width": 800, "height": 600}
        tabs.append(Tab(browser.new_context(user_agent=user_agent, viewport=viewport).new_page()))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(new_tab):
    return new_tab()


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if path is None:
        pytest.skip("Firefox is not on PATH")
    with running_firefox(path, tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture(params=["chromium", "firefox"])
def any_tab(request):
    """Firefox has one tab for all tests, but each test's site has storage of its own."""
    tab = request.getfixturevalue("tab" if request.param == "chromium" else "firefox")
    yield tab
    tab.go("about:blank")
