"""What an owner is told before a void, and while its results are counted again."""

from tests.hbandit.web.api.test_corrections import EVER, Shop
from tests.support.results import import_rows, results, warnings
from tests.support.server import Server, eventually, serving_with

# Rebuilds wait while that file exists.
HELD_REBUILDS = """
import asyncio, os
from hbandit.engine.learning.rebuilding import Rebuilding
replace = Rebuilding._replace_model
async def held(self):
    while os.path.exists({path!r}):
        await asyncio.sleep(0.02)
    await replace(self)
Rebuilding._replace_model = held
"""


def test_a_preview_counts_what_the_void_then_removes_and_changes_nothing(server):
    shop = Shop(server)
    shop.play(1, 200, 3, 4)
    shop.select("open")
    shop.correct(d1=2, d2=None)
    before = server.get(f"{shop.path}/changes")

    def preview(**stretch):
        return server.post(f"{shop.path}/corrections/preview", void=EVER | stretch)

    found = preview()
    assert (found["corrected"], found["observations"], found["mean"]) == (4, 3, 7 / 3)
    assert sum(found["arms"].values()) == 3
    nothing = {"corrected": 0, "observations": 0, "mean": None, "arms": {}}
    assert preview(arm="unknown") == preview(to="2001-01-01T00:00Z") == nothing
    assert server.get(f"{shop.path}/changes") == before
    assert shop.void(**EVER) == 4
    assert preview() == nothing


def test_no_leader_is_named_from_what_was_voided(tmp_path):
    hold = tmp_path / "hold"
    command = serving_with(HELD_REBUILDS.format(path=str(hold)))
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=command) as server:
        name = server.create(policy={"name": "uniform"}, arms=["a", "b"])
        rows = [
            {"decision_id": f"{day}{arm}{n}", "arm": arm, "payoff": mean + n % 3, "probability": 0.5}
            | {"decided_at": f"2020-01-0{day}T10:{n // 10:02}:00Z"}
            for day, means in [(1, (20, 10)), (2, (20, 900))]
            for n in range(200)
            for arm, mean in zip("ab", means, strict=True)
        ]
        import_rows(server, name, rows)
        path = f"/experiments/{name}"
        assert results(server, name)["leader"] == "b"
        hold.touch()
        server.post(f"{path}/corrections", payoffs=[{"decision_id": "1a0", "payoff": 21}])
        assert "lack the latest corrections" in warnings(server, name)["recounting"]
        server.post(f"{path}/corrections", void={"from": "2020-01-02T00:00Z", "to": "2020-01-03T00:00Z"})
        stale = results(server, name)
        assert (stale["observations"], stale["leader"], stale["winner"]) == (800, None, None)
        hold.unlink()
        eventually(lambda: "recounting" not in warnings(server, name))
        assert results(server, name)["leader"] == "a"
