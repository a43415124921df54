import json
import re
import runpy
import subprocess
import sys

from tests.support.api import ok


def test_the_docs_page_loads_nothing_from_another_host(api):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(addresses) >= 2
    for address in addresses:
        assert address.startswith("/docs/") and api.get(address).status_code == 200


ENDINGS = [("post", "/experiments/{name}/conclude"), ("delete", "/experiments/{name}")]


def test_every_example_works_from_top_to_bottom(api):
    paths = ok(api.get("/openapi.json"))["paths"]
    calls = [(method, path, call) for path in paths for method, call in paths[path].items()]
    for last in ENDINGS:
        calls.sort(key=lambda each, last=last: each[:2] == last)
    for method, path, call in calls:
        given = {
            p["name"]: p["schema"]["examples"][0]
            for p in call.get("parameters", [])
            if p["in"] == "path"
        }
        bodies = [("", None)]
        if "requestBody" in call:
            content = call["requestBody"]["content"]
            bodies = [
                (kind, e["value"]) for kind in content for e in content[kind]["examples"].values()
            ]
        for kind, body in bodies:
            address = path.format(**given)
            text = body if isinstance(body, str) else json.dumps(body)
            if "paste a decision" in address + text:
                token = api.select(visitor="reader-1")["decision"]
                address, text = (
                    re.sub("paste a decision from /select", token, t) for t in (address, text)
                )
            if "paste an id" in address:
                address = address.replace("paste an id", ok(api.get("/keys"))["items"][0]["id"])
            response = api.request(
                method,
                address,
                content=None if body is None else text,
                headers={"content-type": kind},
            )
            assert response.status_code < 400, (method, path, response.text)
            assert '"error"' not in response.text and not re.search(
                '"rejected":[1-9]', response.text
            )


def test_schemathesis_finds_no_fault_and_no_answer_outside_the_schema(start_server, tmp_path):
    server = start_server()
    server.api.create(arms=["red", "blue"])
    checks = "not_a_server_error,status_code_conformance"
    checks += ",content_type_conformance,response_schema_conformance"
    options = [f"--checks={checks}", "--seed=1", "--max-examples=15", "--max-redirects=0"]
    options += ["--generation-database=none", f"--header=Authorization: Bearer {server.key}"]
    # Deleting `ads` would leave the other calls nothing to work on.
    options += ["--phases=examples,coverage,fuzzing", "--exclude-operation-id=delete_experiment"]
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        *options,
    ]
    environment = {**server.environment, "no_proxy": "*"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr
    assert int(re.findall(r"(\d+) generated", done.stdout)[0]) > 500
    assert "Traceback" not in server.log_file.read_text()


def test_a_generated_client_changes_only_what_it_is_told_to(api, tmp_path):
    (tmp_path / "openapi.json").write_bytes(api.get("/openapi.json").content)
    options = "--input=openapi.json --input-file-type=openapi --output=models.py"
    options += " --output-model-type=pydantic_v2.BaseModel --formatters=builtin"
    command = [sys.executable, "-m", "datamodel_code_generator", *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    models = runpy.run_path(str(tmp_path / "models.py"))

    def patch(path, model, method="PATCH", **fields):
        models[model].model_rebuild(_types_namespace=models)
        body = models[model](**fields).model_dump_json(exclude_none=True, warnings=False)
        return ok(api.request(method, path, content=body))

    api.create(arms=["a", {"name": "b", "state": "paused"}], policy="uniform", state="stopped")
    changed = patch("/experiments/ads", "ExperimentPatch", explore=0.1)
    assert (changed["explore"], changed["policy"], changed["state"]) == (0.1, "uniform", "stopped")
    assert (
        patch("/experiments/ads/arms/b", "ArmPatch", url="https://a.example/")["state"] == "paused"
    )
    before = ok(api.patch("/experiments/ads", json={"metrics": {"cost": {"kind": "gaussian"}}}))
    edit = {"arms": [{"name": "b"}], "metrics": {"cost": {"max": 2}}}
    before["metrics"]["cost"]["max"] = 2
    assert patch("/experiments/ads", "WholeExperiment", "PUT", **edit) == before
