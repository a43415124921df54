"""A real Firefox, driven by its own Marionette protocol, since Playwright needs a special build."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

from tests.support.api import eventually
from tests.support.browser import AnyTab

PREFERENCES = {
    "marionette.port": 0,
    "network.proxy.type": 0,
    "network.dns.forceResolve": "127.0.0.1",  # every name, so it can reach nothing else
    "network.trr.mode": 5,
    "dom.security.https_first": False,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class FirefoxTab(AnyTab):
    def __init__(self, stream):
        self._stream = stream
        self._read()  # the greeting
        self._call("NewSession")

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, result = self._read()
        assert not error, error
        return result and result.get("value")

    def go(self, url):
        self._call("Navigate", url=url)

    def run(self, code):
        in_page = "return window.eval(arguments[0])"  # and not in the driver's sandbox
        return self._call("ExecuteScript", script=in_page, args=[f"(async () => {{ {code} }})()"])

    def click(self, selector):
        [element] = self._call("FindElement", using="css selector", value=selector).values()
        self._call("ElementClick", id=element)


@contextmanager
def running_firefox(program, profile):
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    process = subprocess.Popen(
        [program, "--headless", "--marionette", "--no-remote", "--profile", profile],
        env=os.environ | {"HOME": str(profile)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        announced = profile / "MarionetteActivePort"
        port = eventually(lambda: announced.exists() and announced.read_text(), 120)
        with (
            socket.create_connection(("127.0.0.1", int(port)), 120) as connection,
            connection.makefile("rwb") as stream,
        ):
            yield FirefoxTab(stream)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
