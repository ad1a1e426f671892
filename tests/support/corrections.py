"""What must hold after a rebuild."""

import json

from tests.support.traffic import read, rebuilt


def exported(server, name):
    return [json.loads(line) for line in server.http.get(f"/experiments/{name}/decisions").text.splitlines()]


def assert_as_if_imported(servers, name):
    """Each replica has the state and results of a new experiment that imports the corrected export."""
    first = servers[0]
    settings = rebuilt(first, name)
    twin = first.create(**{field: settings[field] for field in ("policy", "goal", "arms", "dimension")})
    export = first.http.get(f"/experiments/{name}/decisions").content
    imported = first.http.post(f"/experiments/{twin}/import?format=jsonl", content=export)
    assert imported.status_code == 200, imported.text
    for server in servers:
        rebuilt(server, name)
        assert read(server, f"/experiments/{name}/state") == read(first, f"/experiments/{twin}/state")
        assert _means(server, name) == _means(first, twin)
        assert read(server, f"/experiments/{name}/results") == read(first, f"/experiments/{name}/results")


def _means(server, name):
    results = read(server, f"/experiments/{name}/results")
    arms = {
        each["arm"]: (each["observations"], each["raw_mean"])
        for each in results["arms"]
        if each["observations"]
    }
    return results["observations"], results["mean"], arms
