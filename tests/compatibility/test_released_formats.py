"""What a release stored opens, whole, in this version. The recorded files are never regenerated."""

import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.compatibility.record import NEVER, keep_windows_open
from tests.support.server import Server, eventually
from tests.support.traffic import rebuilt

FORMATS = sorted(Path(__file__).parent.glob("format-*"))


def unpacked(path):
    return gzip.decompress(path.read_bytes())


def assert_holds(answer, recorded, where):
    """An answer may gain fields, and its numbers may differ by rounding."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(answer[key], value, f"{where}.{key}")
    elif isinstance(recorded, list):
        for item, value in zip(answer, recorded, strict=True):
            assert_holds(item, value, where)
    elif isinstance(recorded, float):
        assert answer == pytest.approx(recorded, rel=1e-6, abs=1e-9), where
    else:
        assert answer == recorded, where


def is_auto(answer):
    return answer["policy"]["name"] == "auto"


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def recorded(request, database_url):
    """Fills the database, and returns the answers that the release gave on it."""
    folder = request.param
    if database_url.startswith("sqlite"):
        Path(database_url.removeprefix("sqlite:///")).write_bytes(unpacked(folder / "sqlite.db.gz"))
        answers = json.loads(unpacked(folder / "sqlite.json.gz"))
    else:
        cluster = request.getfixturevalue("postgres")
        dump = cluster.folder / "dump.sql"
        dump.write_bytes(unpacked(folder / "postgres.sql.gz"))
        cluster.run("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--file", dump, database_url)
        answers = json.loads(unpacked(folder / "postgres.json.gz"))
    # Formats 1 and 2 were recorded with windows that end.
    keep_windows_open(database_url)
    for answer in answers["reads"].values():
        if answer.get("closed") is False:
            answer["closes_at"] = NEVER
    return answers


def test_a_released_database_opens_and_carries_on(recorded, database_url):
    with Server(database_url) as server:
        for path, answer in recorded["reads"].items():
            # What was stored by an earlier revision is learned again, where the log is whole.
            read = rebuilt(server, answer["name"]) if "rebuilding" in answer else server.get(path)
            if path.endswith("/state") and is_auto(answer):
                # `auto` may be redesigned, so it keeps its count and its leaders, not its other values.
                state = answer.pop("state")
                assert read["state"]["observations"] == state["observations"]
                assert len(read["state"].get("theta", ())) == len(state.get("theta", ()))
            assert_holds(read, answer, path)
        for path, body, answer in recorded.get("retries", ()):
            assert_holds(server.post(path, **body), answer, path)
        for select, answer in recorded["selects"]:
            if is_auto(recorded["reads"][f"/experiments/{select['experiment']}"]):
                again = server.post(
                    "/select", **select | {"decision_id": "again", "explain": True, "defer": True}
                )
                assert max(again["probabilities"], key=again["probabilities"].get) == answer["arm"]
        for name, means in recorded["means"].items():
            arms = server.get(f"/experiments/{name}/results")["arms"]
            assert_holds({each["arm"]: [each["observations"], each["mean"]] for each in arms}, means, name)
        for select, answer in recorded["selects"]:
            assert_holds(server.post("/select", **select), answer, select["experiment"])

        for name in recorded["means"].keys() - {"sums"}:
            for decision_id in ("open", server.post("/select", experiment=name)["decision_id"]):
                assert server.post("/feedback", experiment=name, decision_id=decision_id, payoff=1) == {
                    "status": "recorded"
                }
            before = recorded["reads"][f"/experiments/{name}/state"]["observations"]
            assert server.get(f"/experiments/{name}/state")["observations"] == before + 2

        decision = {"experiment": "sums", "decision_id": "open"}
        assert server.post("/feedback", **decision, arm="a", payoff=10, feedback_id="one") == {
            "status": "duplicate"
        }
        server.post("/feedback", **decision, arm="a", payoff=5, feedback_id="two")
        server.post("/activate", **decision)
        server.http.patch("/experiments/sums", json={"status": "running"})
        server.sql("UPDATE decisions SET decided_at = 0, closes_at = 1 WHERE NOT closed")
        eventually(lambda: server.get("/experiments/sums/state")["observations"] == 3)
        choices = server.get("/experiments/sums/decisions/open")["choices"]
        assert {each["arm"]: each["payoff"] for each in choices} == {"a": 15, "b": None}
        if "/experiments/home" in recorded["reads"]:
            assert_rules_and_pending_feedback_carry_on(server)
        assert "damaged" not in server.log()


def assert_rules_and_pending_feedback_carry_on(server):
    made = {
        "experiment": "home",
        "decision_id": "awaited",
        "scorer": server.get("/experiments/home/scorer")["scorer"],
        "decided_at": datetime.now(UTC).isoformat(),
        "arms": ["film-1", "film-2"],
        "choices": [{"arm": "film-1", "probability": 0.5}],
    }
    server.post("/decisions/batch", requests=[made])
    (order,) = server.get("/experiments/home/decisions/awaited")["feedback"]
    assert order["payoff"] == 7
    assert server.get("/experiments/home/results")["silence"]["counted_as"] == 0
    assert server.get("/experiments/coupons/results")["rules"][2]["value"] == pytest.approx(0.5, abs=0.05)
    assert server.post("/select", experiment="coupons", unit="new")["arm"]
