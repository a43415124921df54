import json
import socket

import pytest

from tests.support.api import ok, refused

MIB = 1 << 20
LIMITS = {"/select": MIB, "/reward": MIB, "/keys": MIB, "/experiments": 16 * MIB}
LIMITS |= {"/select/batch": 16 * MIB, "/reward/batch": 16 * MIB}


def test_a_body_may_reach_its_limit_but_not_pass_it(api):
    for path, limit in LIMITS.items():
        refused(api.post(path, content=b"[]".ljust(limit)), 422, "invalid_request", "JSON object")
        refused(
            api.post(path, content=b"[]".ljust(limit + 1)), 413, "too_large", f"{limit // MIB} MiB"
        )


def test_a_refusal_does_not_wait_for_the_end_of_a_body(start_server):
    server = start_server()
    chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
    for path, limit in LIMITS.items():
        for framing, sent in (
            ("Content-Length: 99999999999", b""),
            ("Transfer-Encoding: chunked", chunk * (limit // 0x10000 + 1)),
        ):
            key = f"Authorization: Bearer {server.key}"
            head = f"POST {path} HTTP/1.1\r\nHost: x\r\n{key}\r\n{framing}"
            with socket.create_connection(("127.0.0.1", server.port), timeout=30) as link:
                link.sendall(f"{head}\r\n\r\n".encode() + sent)
                assert link.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    "body", [b"", b"{", b"\xff", b'{"experiment":"\\ud800"}', b"[" * 60_000, b"a=1"]
)
def test_what_is_not_json_is_said_to_be_so(api, body):
    refused(api.post("/select", content=body), 422, "invalid_json")


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", "1e999"])
def test_no_number_may_be_infinite_or_undefined(api, number):
    api.create(reward={"kind": "gaussian"})
    for path, body in {
        "/reward": {"decision": api.select()["decision"], "value": "?"},
        "/experiments": {"name": "x", "arms": ["a"], "explore": "?"},
        "/experiments/ads/arms": {"name": "c", "payload": {"deep": ["?"]}},
    }.items():
        refused(
            api.post(path, content=json.dumps(body).replace('"?"', number)), 422, "invalid_request"
        )


def test_a_payload_nests_at_most_32_deep(api):
    api.create()
    for depth, status in ((33, 422), (32, 201)):
        payload = json.loads("[" * depth + "]" * depth)
        assert (
            api.post("/experiments/ads/arms", json={"name": "c", "payload": payload}).status_code
            == status
        )


def test_a_batch_past_its_limits_records_nothing(api):
    api.create(arms=[{"name": "a", "payload": "x" * 65_000}], policy="thompson")
    for count, status, code in ((10_001, 422, "invalid_request"), (1100, 413, "too_large")):
        response = api.post("/select/batch", json={"requests": [{"experiment": "ads"}] * count})
        refused(response, status, code)
    assert api.total("impressions") == 0


def test_extreme_priors_and_values_still_serve_and_report(api, caplog):
    tiny, huge, scale = 5e-324, 1e12, 1e-50
    priors = [{"alpha": a, "beta": b} for a in (1 / huge, huge) for b in (1 / huge, huge)]
    arms = [{"name": i, "prior": prior} for i, prior in enumerate(priors)]
    worlds = [
        ({"arms": arms}, (0, 1)),
        *(({"arms": [{"name": i, "prior": prior} for i in "ab"]}, (0, 1)) for prior in priors),
        ({"arms": arms, "reward": {"kind": "revenue", "cap": huge}}, (tiny, huge)),
        ({"reward": {"kind": "revenue", "cap": scale}}, (tiny, huge)),
        ({"reward": {"kind": "gaussian"}}, (-huge, huge)),
        ({"reward": {"kind": "gaussian"}}, (0, tiny)),
        ({"reward": {"kind": "gaussian", "sigma": scale, "prior_sd": scale}}, (tiny, huge)),
    ]
    for i, (fields, values) in enumerate(worlds):
        for policy in ("auto", "thompson", "ucb"):
            name = api.create(f"{policy}-{i}", policy=policy, **fields)["name"]
            for value in values * 2:
                api.reward_many(
                    [{"decision": c["decision"], "value": value} for c in api.select_many(60, name)]
                )
            assert api.report(name)["impressions"] == api.total("impressions", name) == 240
    assert caplog.messages == []


def test_unknown_addresses_and_methods_get_problem_documents(api):
    refused(api.get("/nothing"), 404, "not_found")
    refused(api.get("/select"), 405, "method_not_allowed")
    for path in ("/experiments/%00", "/experiments/%FF/report"):
        refused(api.get(path), 404, "unknown_experiment")
    ok(api.get("/healthz"))


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/keys", {"GET", "POST"}),
        ("/select", {"POST", "OPTIONS"}),
        ("/sign-in", {"GET", "HEAD", "POST"}),
    ],
)
def test_a_405_allows_every_method_of_its_address(api, path, allowed):
    assert set(api.delete(path).headers["allow"].split(", ")) == allowed
