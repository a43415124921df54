import pytest

from scripts.build_script import first_line


def test_the_script_needs_no_key_and_is_under_5_kb(worker):
    response = worker.client().get("/highdraw.js")
    assert response.headers["content-type"] == "text/javascript; charset=utf-8"
    assert response.headers["content-encoding"] == "gzip"
    assert int(response.headers["content-length"]) < 5000
    plain = worker.client().get("/highdraw.js", headers={"Accept-Encoding": "identity"})
    assert "content-encoding" not in plain.headers
    assert plain.content == response.content
    assert plain.headers["vary"] == "Accept-Encoding"


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_the_script_is_cacheable(worker, method):
    client = worker.client()
    headers = client.request(method, "/highdraw.js").headers
    assert "public, max-age=3600" in headers["cache-control"]
    for tags, status in [(headers["etag"], 304), (f'"x", {headers["etag"]}', 304), ('"x"', 200)]:
        again = client.request(method, "/highdraw.js", headers={"If-None-Match": tags})
        assert again.status_code == status


def test_the_script_was_built_from_its_present_sources(worker):
    served = worker.client().get("/highdraw.js").text
    assert served.startswith(first_line()), "run scripts/build_script.py"
