import re

import pytest


def test_every_route_refuses_a_parameter_that_it_does_not_know(sqlite_server):
    paths = sqlite_server.get("/openapi.json")["paths"]
    routes = [(method, re.sub(r"{\w+}", "absent", path)) for path, item in paths.items() for method in item]
    for method, path in [*routes, ("get", "/"), ("get", "/docs"), ("get", "/openapi.json")]:
        answer = sqlite_server.http.request(method, f"{path}?limt=1")
        if "/personalizer/" in path or "/ofrep/" in path:
            assert "limt" not in answer.text, path
        else:
            assert (answer.status_code, answer.json()["detail"][:5]) == (422, "limt:"), path


def test_nothing_is_done(sqlite_server):
    name = sqlite_server.create(arms=["a"])
    assert sqlite_server.http.post("/select?dry_run=true", json={"experiment": name}).status_code == 422
    assert sqlite_server.http.delete(f"/experiments/{name}?dry_run=true").status_code == 422
    http, path = sqlite_server.http, f"/experiments/{name}"
    assert http.request("DELETE", path, json={"dry_run": True}).status_code == 422
    assert http.request("GET", f"{path}/decisions", json={"unit": "u1"}).status_code == 422
    twice = f"{path}/import?format=csv&dry_run=true&dry_run=false"
    assert http.post(twice, content="arm,payoff\na,1\n").status_code == 422
    assert sqlite_server.get(path)["counts"] == {"decisions": 0, "observations": 0}


@pytest.mark.parametrize("query", ["limit=1&afer=a", "x", "=1", "LIMIT=1", "a%0D%0Ab%ff%00=", "x" * 5000])
def test_the_refusal_lists_what_the_route_takes(sqlite_server, query):
    detail = sqlite_server.http.get(f"/experiments?{query}").json()["detail"]
    assert detail.endswith("route takes limit, after") and len(detail) < 200


@pytest.mark.parametrize("query", ["", "&", "limit=1&after=a&"])
def test_known_parameters_pass(sqlite_server, query):
    assert "experiments" in sqlite_server.get(f"/experiments?{query}")
