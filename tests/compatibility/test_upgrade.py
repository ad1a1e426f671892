"""What an upgraded database of the first format can do beyond carrying on."""

import pytest

from tests.compatibility.test_released_formats import FORMATS, recorded  # noqa: F401
from tests.support.corrections import assert_as_if_imported, exported
from tests.support.server import Server, eventually, run_sql
from tests.support.traffic import rebuilt

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("recorded", FORMATS[:1], indirect=True, ids=lambda folder: folder.name)
def test_its_experiments_can_be_created_again_corrected_and_changed(recorded, database_url):  # noqa: F811
    files = "SELECT relfilenode FROM pg_class WHERE relname IN ('decisions', 'observations', 'feedback')"
    before = database_url.startswith("postgres") and run_sql(database_url, files)
    with Server(database_url) as server:
        assert not before or server.sql(files) == before
        for name in ("auto", "htinf"):
            view = recorded["reads"][f"/experiments/{name}"]
            server.post("/experiments", name=name, policy=view["policy"], arms=view["arms"])
            rows = [row for row in exported(server, name) if row["observation_number"]]
            new = {"decision_id": rows[-1]["decision_id"], "payoff": None}
            path = f"/experiments/{name}"
            assert server.post(f"{path}/corrections", payoffs=[new]) == {"corrected": 1}
            assert rebuilt(server, name)["corrected_through"]
            learned = recorded["reads"][f"{path}/state"]["observations"]
            assert server.get(f"{path}/state")["observations"] == learned - 1
            assert server.get(f"{path}/results")["observations"] == learned - 1
            assert server.http.patch(path, json={"policy": {"name": "uniform"}}).status_code == 422

        server.http.patch("/experiments/sums", json={"status": "running"}).raise_for_status()
        server.post(
            "/experiments/sums/corrections", payoffs=[{"decision_id": "open", "arm": "b", "payoff": 4}]
        )
        assert_as_if_imported([server], "sums")


def test_a_snapshot_of_an_older_revision_serves_until_the_whole_log_is_learned_again(database_url):
    with Server(database_url) as server:
        name = server.create(arms=["a", "b"])
        rows = "".join(f"{'ab'[number % 2]},{number % 7}\n" for number in range(2010))
        server.http.post(f"/experiments/{name}/import?format=csv", content=f"arm,payoff\n{rows}")
        state = server.get(f"/experiments/{name}/state")
        eventually(lambda: server.sql("SELECT 1 FROM snapshots WHERE kind = 'policy' AND position = 2000"))
        server.kill()
        # A count that no replay would give shows which model answers.
        server.sql("UPDATE snapshots SET revision = 1, learned = 7 WHERE kind = 'policy'")
        server.start()
        assert server.get(f"/experiments/{name}")["rebuilding"]
        rebuilt(server, name)
        assert server.get(f"/experiments/{name}/state") == state
        assert not server.sql("SELECT 1 FROM snapshots WHERE revision = 1")


def test_the_dashboard_finds_feedback_that_came_before_the_upgrade(database_url):
    with Server(database_url) as server:
        name = server.create(arms=["a"])
        first, _ = (server.post("/select", experiment=name)["decision_id"] for _ in range(2))
        server.post("/feedback", experiment=name, decision_id=first, payoff=1)
        server.sql("UPDATE log_heads SET last_feedback_at = NULL")
        page = server.http.get(f"/?experiment={name}").text
    assert "last feedback just now" in page and "Waiting for feedback" not in page


@pytest.mark.parametrize("recorded", FORMATS[:2], indirect=True, ids=lambda folder: folder.name)
def test_a_stored_experiment_keeps_its_rules_until_it_is_moved_over(recorded, database_url):  # noqa: F811
    path, former = "/experiments/uniform", {"default_payoff": None, "aggregate": "first", "revise_seconds": 0}
    stored = recorded["reads"][path]
    with Server(database_url) as server:
        again = server.post("/experiments", name="uniform", policy=stored["policy"], arms=stored["arms"])
        assert again["feedback"].items() >= former.items()
        new = {"default_payoff": "auto", "aggregate": "auto", "revise_seconds": 2592000}
        server.http.patch(path, json={"feedback": new}).raise_for_status()
        for order in ("one", "two"):
            server.post("/feedback", experiment="uniform", decision_id="open", payoff=5, feedback_id=order)
        assert server.get(f"{path}/decisions/open")["choices"][0]["payoff"] == 10
        assert rebuilt(server, "uniform")["counts"]["observations"] == stored["counts"]["observations"] + 1
        server.post("/experiments", name="uniform", policy=stored["policy"], arms=stored["arms"])
