import pytest

from hbalgo import POLICIES
from hbalgo.scenarios import create_scenario
from tests.hbandit.web.api.test_feedback import DAY, Experiment
from tests.support.corrections import assert_as_if_imported, exported
from tests.support.server import eventually
from tests.support.traffic import rebuilt

EVER = {"from": "2000-01-01T00:00:00Z", "to": "2100-01-01T00:00:00Z"}


class Shop(Experiment):
    @property
    def path(self):
        return f"/experiments/{self.name}"

    def play(self, *payoffs, start=0):
        for number, payoff in enumerate(payoffs, start):
            self.select(f"d{number}", context={"n": number})
            self.feedback(f"d{number}", payoff, feedback_id="first")

    def ask(self, **body):
        return self.server.http.post(f"{self.path}/corrections", json=body)

    def correct(self, **payoffs):
        items = [{"decision_id": key, "payoff": payoff} for key, payoff in payoffs.items()]
        return self.server.post(f"{self.path}/corrections", payoffs=items)["corrected"]

    def void(self, **stretch):
        return self.server.post(f"{self.path}/corrections", void=stretch)["corrected"]

    def patch(self, **body):
        return self.server.http.patch(self.path, json=body)

    def mean(self):
        rebuilt(self.server, self.name)
        return self.server.get(f"{self.path}/results")["mean"]

    def check(self):
        assert_as_if_imported([self.server], self.name)


def test_a_corrected_payoff_is_final_and_a_void_one_keeps_its_number(server):
    shop = Shop(server)
    shop.play(1, 200, 3, 4)
    assert rebuilt(server, shop.name)["corrected_through"] is None
    assert [shop.correct(d1=2, d2=None, d3=4) for _ in range(2)] == [2, 0]
    assert shop.mean() == pytest.approx(7 / 3)
    found = rebuilt(server, shop.name)
    assert found["corrected_through"] > found["created_at"]
    assert found["counts"] == {"decisions": 4, "observations": 3}
    rows = [(row["observation_number"], row["status"], row["payoff"]) for row in exported(server, shop.name)]
    assert rows == [(1, "observed", 1), (2, "observed", 2), (3, "void", None), (4, "observed", 4)]
    assert [shop.feedback("d1", payoff) for payoff in (200, 5)] == ["duplicate", "late"]
    shop.check()
    assert (shop.correct(d2=5), shop.mean(), shop.learned()) == (1, 3, 4)


@pytest.mark.parametrize("rules", [{}, {"default_payoff": 0}, {"aggregate": "sum", "default_payoff": 0}])
def test_a_correction_closes_an_open_choice(server, rules):
    shop = Shop(server, revise_seconds=30 * DAY, **rules)
    shop.select("set"), shop.select("void")
    assert shop.correct(set=7, void=None) == 2
    assert [shop.feedback(key, 1, feedback_id="f") for key in ("set", "void")] == ["late", "late"]
    assert shop.decision("set")["closed"]
    shop.select("other")
    shop.close("other")
    assert shop.outcomes("set") + shop.outcomes("void") == [("observed", 7), ("void", None)]
    shop.check()


@pytest.mark.parametrize(
    ("item", "status", "cause"),
    [
        ({"decision_id": "absent", "payoff": 1}, 404, "payoffs[1].decision_id"),
        ({"decision_id": "pair", "payoff": 1}, 422, "payoffs[1].arm: is required"),
        ({"decision_id": "pair", "payoff": 1, "arm": "z"}, 422, "payoffs[1].arm"),
        ({"decision_id": "d0", "payoff": 3}, 422, "payoffs[1].payoff: differs from that of payoffs[0]"),
        ({"decision_id": "d0"}, 422, "payoffs[1].payoff: is required"),
    ],
)
def test_one_bad_item_changes_nothing_and_is_named(server, item, status, cause):
    shop = Shop(server)
    shop.play(1)
    shop.select("pair", count=2)
    answer = shop.ask(payoffs=[{"decision_id": "d0", "payoff": 2}, item])
    assert (answer.status_code, answer.json()["detail"][: len(cause)]) == (status, cause)
    assert (shop.mean(), server.get(f"{shop.path}/changes")["changes"]) == (1, [])


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"payoffs": [], "void": EVER},
        {"void": {"from": EVER["to"], "to": EVER["from"]}},
        {"void": {"from": "today"}},
    ],
)
def test_a_request_has_one_well_formed_kind(sqlite_server, body):
    assert Shop(sqlite_server).ask(**body).status_code == 422


def test_a_void_takes_its_stretch_of_time_whether_observed_or_open(server):
    shop = Shop(server, default_payoff=0)
    shop.play(1, 100, 200)
    shop.correct(d0=1, d1=100)
    shop.play(5, start=3)
    stretch = {"from": shop.decision("d1")["decided_at"], "to": shop.decision("d3")["decided_at"]}
    assert [shop.void(**stretch) for _ in range(2)] == [2, 0]
    assert [shop.outcomes(f"d{number}")[0][0] for number in range(4)] == [
        "observed",
        "void",
        "void",
        "pending",
    ]
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{shop.name}')"
    server.sql(f"UPDATE decisions SET closes_at = 1 WHERE {own}")
    eventually(lambda: shop.decision("d3")["closed"])
    assert (shop.mean(), rebuilt(server, shop.name)["counts"]["observations"]) == (3, 2)
    shop.check()


def test_a_void_of_one_arm_spares_the_others_and_what_comes_later(server):
    shop = Shop(server)
    rows = "decision_id,arm,payoff,decided_at\nx,a,1,2020-01-01\ny,b,2,2020-01-01\nz,b,9,2020-01-02\n"
    server.http.post(f"{shop.path}/import?format=csv", content=rows).raise_for_status()
    assert shop.void(**EVER, arm="b") == 2
    shop.select("later", arms=["b"])
    assert shop.feedback("later", 3) == "recorded"
    server.http.post(f"{shop.path}/import?format=csv", content="arm,payoff,decided_at\nb,5,2020-01-01\n")
    assert shop.mean() == 3
    assert (shop.correct(x=None, y=4), shop.mean()) == (2, 4)
    shop.check()


def test_late_parts_revise_a_sum(server):
    shop = Shop(server, aggregate="sum", default_payoff=-1, revise_seconds=20 * DAY)
    shop.play(50)
    shop.select("silent")
    shop.close("silent")
    assert shop.mean() == 24.5
    assert [shop.feedback("d0", -20, feedback_id="refund") for _ in range(2)] == ["revised", "duplicate"]
    assert shop.feedback("silent", 10, feedback_id="sale") == "revised"
    assert (shop.outcomes("d0"), shop.outcomes("silent"), shop.mean()) == (
        [("observed", 30)],
        [("observed", 10)],
        20,
    )
    shop.check()
    shop.pass_time(20 * DAY)
    assert shop.feedback("d0", -30, feedback_id="too-late") == "late"
    assert shop.patch(feedback={"revise_seconds": 30 * DAY}).json()["feedback"]["window_seconds"] == DAY
    assert (shop.feedback("d0", -10, feedback_id="in-time"), shop.mean()) == ("revised", 15)


@pytest.mark.parametrize("rules", [{}, {"default_payoff": 0}, {"aggregate": "sum"}])
def test_late_first_feedback_replaces_a_default_or_is_appended(server, rules):
    shop = Shop(server, revise_seconds=20 * DAY, **rules)
    shop.select("d"), shop.select("hidden", defer=True)
    shop.close("hidden")
    part = {"experiment": shop.name, "decision_id": "d", "payoff": 8, "feedback_id": "f"}
    results = server.post("/feedback/batch", requests=[part, part, {**part, "payoff": 0, "feedback_id": "g"}])
    third = "revised" if "aggregate" in rules else 409
    assert [each.get("error", each)["status"] for each in results["results"]] == [
        "revised",
        "duplicate",
        third,
    ]
    assert shop.feedback("hidden", 1, feedback_id="f") == "late"
    assert (shop.mean(), shop.learned()) == (8, 1)


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_can_take_over_and_be_corrected(sqlite_server, policy):
    shop = Shop(sqlite_server)
    shop.play(0.5, 900, 0.25, 0.75)
    body = {"name": policy, **POLICIES[policy].suggest(create_scenario("S3", 0).facts())}
    assert shop.patch(policy=body).json()["policy"].items() >= body.items()
    shop.correct(d1=0.9, d2=None)
    shop.check()
    # A program that sends its create request at every start.
    request = {"name": shop.name, "arms": ["a", "b"], "feedback": sqlite_server.stated_rules}
    assert sqlite_server.post("/experiments", **request)["policy"]["name"] == policy


def test_a_policy_that_cannot_learn_the_log_is_refused_with_the_cause(server):
    shop = Shop(server)
    server.http.post(f"{shop.path}/import?format=csv", content="arm,payoff\na,1\n").raise_for_status()
    needs_probabilities = {"name": "tsallis-inf", "payoff_ceiling": 1, "loss_scale": 1}
    assert "observation 1 of the log: probability" in shop.patch(policy=needs_probabilities).json()["detail"]
    shop.select("open", arms=[{"id": "a", "features": {"colour": "red"}}])
    linear = {"name": "oful", **POLICIES["oful"].suggest(create_scenario("S3", 0).facts())}
    assert "may yet count" in shop.patch(policy=linear).json()["detail"]
    assert server.get(shop.path)["policy"]["name"] == "auto"


def test_a_frozen_model_is_corrected_but_learns_nothing_new(server):
    shop = Shop(server)
    shop.play(1, 2)
    shop.patch(status="frozen")
    shop.play(3, start=2)
    shop.correct(d0=None)
    assert (shop.mean(), shop.learned()) == (2.5, 1)


def test_changes_are_listed_newest_first_in_pages(server):
    shop = Shop(server)
    shop.play(1)
    shop.patch(status="frozen", arms=["a", "b", "c"])
    shop.correct(d0=2)
    first = server.get(f"{shop.path}/changes?limit=1")
    second = server.get(f"{shop.path}/changes?after={first['next']}")
    assert [(each["kind"], each["detail"]) for each in first["changes"] + second["changes"]] == [
        ("correction", {"payoffs": 1, "corrected": 1}),
        ("patch", {"status": "frozen", "arms": 3}),
    ]
    assert second["next"] is None


def test_a_decision_with_the_id_of_an_imported_row_is_learned(server):
    shop = Shop(server)
    server.http.post(f"{shop.path}/import?format=csv", content="decision_id,arm,payoff\nd0,a,1\n")
    shop.select("d0")
    assert shop.outcomes("d0") == [("pending", None)]
    assert [shop.feedback("d0", 1) for _ in range(2)] == ["recorded", "duplicate"]
    assert shop.learned() == 2
    shop.check()
