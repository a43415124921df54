"""An httpx client with shorthands, and a worker that runs in the tests' own process."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx
from anyio.from_thread import start_blocking_portal

from highdraw.clock import system_clock
from highdraw.main import create_app
from highdraw.service.runtime.lifetime import prepare

BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
AWKWARD_NAMES = ["home/top", "0", "春のセール", "<b>x</b>", "=1+1", "a?b#c%2F", "two\nlines"]


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json() if response.content else None


def refused(response, status, code, *words):
    """Asserts a problem document whose detail holds each of `words`."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    for word in words:
        assert word in problem["detail"], problem


def eventually(condition, seconds=20):
    """Waits for something that happens in the background, and returns it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Api(httpx.Client):
    def __init__(self, url, key=None, headers=None, **options):
        headers = {**({"Authorization": f"Bearer {key}"} if key else {}), **(headers or {})}
        super().__init__(
            base_url=url, headers=headers, timeout=60, trust_env=False, verify=False, **options
        )

    def create(self, name="ads", arms=("a", "b"), **fields):
        return ok(self.post("/experiments", json={"name": name, "arms": arms, **fields}), 201)

    def select(self, experiment="ads", **fields):
        return ok(self.post("/select", json={"experiment": experiment, **fields}))

    def select_many(self, count, experiment="ads", **fields):
        requests = [{"experiment": experiment, **fields}] * count
        return ok(self.post("/select/batch", json={"requests": requests}))["results"]

    def try_reward(self, choice=None, **fields):
        return self.post(
            "/reward", json={"decision": choice["decision"], **fields} if choice else fields
        )

    def reward(self, choice=None, **fields):
        return ok(self.try_reward(choice, **fields))["status"]

    def reward_many(self, rewards):
        return ok(self.post("/reward/batch", json={"rewards": rewards}))

    def arms(self, experiment="ads"):
        return {arm["name"]: arm for arm in ok(self.get(f"/experiments/{experiment}"))["arms"]}

    def total(self, field, experiment="ads"):
        return sum(arm[field] for arm in self.arms(experiment).values())

    def report(self, experiment="ads"):
        return ok(self.get(f"/experiments/{experiment}/report"))


class Clock:
    """The real time, plus whatever a test has skipped."""

    def __init__(self):
        self.offset = 0

    def __call__(self):
        return system_clock() + self.offset

    def skip(self, **span):
        self.offset += timedelta(**span) // timedelta(microseconds=1)

    def text(self, **span):
        return (datetime.fromtimestamp(self() / 1e6, UTC) + timedelta(**span)).isoformat()


class Transport(httpx.BaseTransport):
    def __init__(self, worker, address):
        self.worker, self.address = worker, address

    def handle_request(self, request):
        async def send():
            transport = httpx.ASGITransport(self.worker.app, client=(self.address, 50000))
            response = await transport.handle_async_request(request)
            raw = b"".join([chunk async for chunk in response.stream])
            return httpx.Response(response.status_code, headers=response.headers, content=raw)

        request.read()
        return self.worker.portal.call(send)


class Worker:
    """The whole application on an event loop in another thread, without the sockets."""

    def __init__(self, settings, clock):
        self.settings, self.clock = settings, clock
        self.start()
        self.api = self.client(settings.current_admin_key())

    def start(self):
        prepare(self.settings)
        self.app = create_app(self.settings, self.clock)
        self._stack = ExitStack()
        self.portal = self._stack.enter_context(start_blocking_portal())
        lifespan = self.app.app.router.lifespan_context(self.app.app)
        self._stack.enter_context(self.portal.wrap_async_context_manager(lifespan))

    def stop(self):
        self._stack.close()

    def restart(self):
        self.stop()
        self.start()

    def client(self, key=None, headers=None, address="127.0.0.1"):
        return Api("http://highdraw.test", key, headers, transport=Transport(self, address))

    def browser(self, origin="https://shop.example", address="127.0.0.1", **headers):
        """A keyless client. Header names are spelled with underscores."""
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client(None, {"origin": origin, "user-agent": BROWSER, **named}, address)
