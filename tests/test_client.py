import pytest

from highdraw.client import ClientError, connect


@pytest.fixture
def key_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HIGHDRAW_DATA_DIR", str(tmp_path))
    (tmp_path / "admin.key").write_text("secret\n")


@pytest.mark.parametrize(
    "host", ["ads.example.com", "localhost.example.com", "127.0.0.1@ads.example.com"]
)
def test_the_admin_key_file_is_for_loopback_only(key_file, host):
    with pytest.raises(ClientError, match="set HIGHDRAW_KEY"):
        connect(f"https://{host}")


def test_on_loopback_the_admin_key_file_is_used(start_server, monkeypatch):
    server = start_server()
    monkeypatch.setenv("HIGHDRAW_DATA_DIR", str(server.data_dir))
    with connect(server.url) as client:
        assert client.call("GET", "/keys") == {"items": []}
