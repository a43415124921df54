"""For tests of many thousands of requests, in which httpx would work as hard as the server."""

import ssl
from contextlib import AbstractContextManager
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from pydantic_core import from_json, to_json


class LightClient(AbstractContextManager):
    """One connection, with the `call` of the commands' own client."""

    def __init__(self, url, key=None):
        self.url, address = url, urlsplit(url)
        self._headers = {"authorization": f"Bearer {key}"} if key else {}
        if address.scheme == "https":
            unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
            self._connection = HTTPSConnection(address.netloc, timeout=60, context=unchecked)
        else:
            self._connection = HTTPConnection(address.netloc, timeout=60)

    def __exit__(self, *_):
        self._connection.close()

    def call(self, method, path, json=None, headers=None):
        body, headers = json and to_json(json), self._headers | (headers or {})
        self._connection.request(method, path.removeprefix(self.url), body, headers)
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status < 300, answer
        return from_json(answer) if answer else None
