import subprocess
import sys
from pathlib import Path

from tests.support.server import Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def example_of(document, path, method="post"):
    reference = document["paths"][path][method]["requestBody"]["content"]["application/json"]["schema"][
        "$ref"
    ]
    return document["components"]["schemas"][reference.rpartition("/")[2]]["examples"][0]


def test_the_examples_work_in_the_order_that_the_reference_gives(tmp_path):
    with Server(f"sqlite:///{tmp_path}/hbandit.db") as server:
        document = server.get("/openapi.json")
        assert server.http.post("/experiments", json=example_of(document, "/experiments")).status_code == 201
        for path in ("/select", "/feedback", "/activate", "/select/batch", "/feedback/batch"):
            assert "error" not in str(server.post(path, **example_of(document, path)))
        change = example_of(document, "/experiments/{name}", "patch")
        assert server.http.patch("/experiments/checkout-offer", json=change).status_code == 200


def test_every_operation_is_described(sqlite_server):
    paths = sqlite_server.get("/openapi.json")["paths"]
    assert [
        path for path, item in paths.items() for each in item.values() if not each.get("description")
    ] == []


def test_generated_requests_get_no_5xx_and_no_undocumented_answer(database_url, tmp_path):
    with Server(database_url) as server:
        # The examples' name, so that requests also get past the 404.
        server.create(name="checkout-offer", arms=["none", "free-shipping", "ten-off"])
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = ["--checks", CHECKS, "--seed", "1", "--max-examples", "15", "--no-color"]
        # The thousands of boundary values go to the stricter of the two databases.
        phases = "examples,coverage,fuzzing" if database_url.startswith("postgres") else "examples,fuzzing"
        options += ["--exclude-method", "DELETE", "--phases", phases]
        options += ["--suppress-health-check", "all", "--request-timeout", "60"]
        done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:]
        assert "Traceback" not in server.log()
