"""The demo's sample site, which stands on an origin of its own as a real site would."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from string import Template
from threading import Thread

import httpx

from ..server import Server
from .ads import ADS, DEVICES
from .crowd import EXPERIMENT, Crowd

DASHBOARD = f"/dashboard/experiments/{EXPERIMENT}"
PAGE = Template(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
ROW = '<tr id="{0}" style="--hue:{1}"><th>{0}' + "".join(
    f'<td class="{device} rate"><td class="{device} bar"><div></div><td class="{device} share">'
    for device in DEVICES
)
INVITATION = "Click an ad. The simulated visitors on desktops will take up your taste."
THANKS = "You chose “{}”, and now visitors on desktops like it too. Watch Highdraw find that out."


class Site(ThreadingHTTPServer):
    def __init__(self, service: Server, crowd: Crowd) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.service, self.crowd = service, crowd
        self.url = f"http://127.0.0.1:{self.server_port}"

    @contextmanager
    def running(self) -> Iterator[None]:
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()

    def page(self) -> str:
        clicked = self.crowd.favourite
        return PAGE.substitute(
            service=self.service.url,
            experiment=EXPERIMENT,
            message=THANKS.format(clicked) if clicked else INVITATION,
            rows="".join(ROW.format(name, ad.hue) for name, ad in ADS.items()),
        )

    def sign_in(self) -> list[str]:
        """The dashboard's cookies. Cookies ignore ports, so this site can hand them on."""
        form = {"key": self.service.key, "next": DASHBOARD}
        response = httpx.post(f"{self.service.url}/sign-in", data=form, trust_env=False)
        return response.headers.get_list("set-cookie")


class _Handler(BaseHTTPRequestHandler):
    server: Site

    def handle(self) -> None:
        with suppress(ConnectionError):  # the browser has moved on
            super().handle()

    def do_GET(self) -> None:
        site = self.server
        path = self.path.partition("?")[0]
        if path == "/":
            self._answer(200, "text/html", site.page())
        elif (clicked := path.removeprefix("/clicked/")) in ADS:
            site.crowd.favour(clicked)
            # A redirect leaves no entry in the history, which Back would ask for again.
            self._answer(303, "text/plain", "", ("Location", "/"))
        elif path == "/traffic":
            self._answer(200, "application/json", json.dumps(site.crowd.traffic))
        elif ad := ADS.get(path[1:].removesuffix(".svg")):
            self._answer(200, "image/svg+xml", ad.picture())
        elif path == "/dashboard" and f"http://{self.headers['Host']}" != site.url:
            # The cookie must be for the service's host, and for no name that points here.
            self._answer(303, "text/plain", "", ("Location", site.url + path))
        elif path == "/dashboard":
            cookies = [("Set-Cookie", cookie) for cookie in site.sign_in()]
            self._answer(
                303, "text/plain", "", ("Location", site.service.url + DASHBOARD), *cookies
            )
        else:
            self._answer(404, "text/plain", "The sample page is at /.")

    def _answer(self, status: int, kind: str, text: str, *headers: tuple[str, str]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
