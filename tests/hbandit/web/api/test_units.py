import pytest

from tests.hbandit.web.api.test_corrections import Shop
from tests.hbandit.web.api.test_feedback import DAY
from tests.support.server import eventually
from tests.support.traffic import rebuilt


class Site(Shop):
    def __init__(self, server, **fields):
        self.server = server
        self.name = server.create(**{"arms": ["a", "b", "c"], **fields})

    def visit(self, unit, **fields):
        return self.server.post("/select", experiment=self.name, unit=unit, **fields)

    def report(self, unit, payoff, feedback_id, **fields):
        body = {"experiment": self.name, "unit": unit, "payoff": payoff, "feedback_id": feedback_id, **fields}
        answer = self.server.http.post("/feedback", json=body).json()
        return answer.get("code", answer)

    def batch(self, path, requests):
        return self.server.post(
            f"{path}/batch", requests=[{"experiment": self.name, **each} for each in requests]
        )["results"]

    def decisions(self):
        return self.server.get(self.path)["counts"]["decisions"]


def test_a_unit_keeps_its_decision_while_that_still_fits(server):
    site = Site(server, sticky_seconds=3600)
    first = site.visit("u", decision_id="one")
    assert site.visit("u", decision_id="two", context={"page": 2}) == first | {"reused": True}
    assert site.visit("u", decision_id="one") == first
    assert site.decisions() == 1
    others = [arm for arm in "abc" if arm != first["arm"]]
    changes = [site.visit("v"), site.visit("u", arms=others), site.visit("u", count=2)]
    site.pass_time(3600)
    changes.append(site.visit("u", count=2))
    assert not any("reused" in each for each in changes)
    assert site.decisions() == 5
    assert (
        server.http.post(
            "/select", json={"experiment": site.name, "unit": "w", "decision_id": "one"}
        ).status_code
        == 409
    )


def test_one_batch_gives_a_unit_one_decision_unless_it_is_not_sticky(server):
    requests = [{"unit": unit} for unit in "uvuuv"]
    for seconds, distinct in ((60, 2), (0, 5)):
        site = Site(server, sticky_seconds=seconds)
        assert (
            len({each["decision_id"] for each in site.batch("/select", requests)})
            == site.decisions()
            == distinct
        )


def test_a_reuse_activates_a_deferred_decision(server):
    site = Site(server, sticky_seconds=60)
    decision_id = site.visit("u", defer=True)["decision_id"]
    site.visit("u", defer=True)
    assert site.report("u", 1, "early") == {"status": "unattributed"}
    assert site.visit("u")["decision_id"] == decision_id
    assert site.report("u", 1, "later") == {"status": "recorded", "decision_id": decision_id}


def test_stickiness_may_not_outlast_feedback(sqlite_server):
    site = Site(sqlite_server, sticky_seconds=2 * DAY, feedback={"revise_seconds": DAY})
    for change in ({"sticky_seconds": 2 * DAY + 1}, {"feedback": {"revise_seconds": 0}}):
        assert site.patch(**change).json()["detail"].startswith("sticky_seconds: must be at most")


def test_feedback_by_unit_goes_to_its_latest_decision_and_a_retry_stays_there(server):
    site = Site(server)
    assert site.report("u", 5, "before") == {"status": "unattributed"}
    older, newer = (site.visit("u", arms=[arm])["decision_id"] for arm in ("A", "a"))
    assert site.report("u", 5, "before") == {"status": "unattributed"}
    assert site.report("u", 1, "x", arm="A") == {"status": "recorded", "decision_id": older}
    assert site.report("u", 2, "y") == {"status": "recorded", "decision_id": newer}
    assert site.report("u", 2, "full") == site.report("u", 2, "never", arm="b") == {"status": "unattributed"}
    site.visit("u")
    assert site.report("u", 2, "y") == {"status": "duplicate", "decision_id": newer}
    assert site.report("u", 3, "y") == "payoff_conflict"
    assert site.learned() == 2


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({}, "decision_id"),
        ({"unit": "u"}, "feedback_id"),
        ({"unit": "u", "decision_id": "d", "feedback_id": "f"}, "unit"),
        ({"decision_id": "d", "metrics": {"payoff": 1}}, "metrics"),
        ({"decision_id": "d", "metrics": dict.fromkeys("abcdefghijklmnopq", 1)}, "metrics"),
    ],
)
def test_badly_addressed_feedback_names_its_field(sqlite_server, fields, field):
    answer = sqlite_server.http.post("/feedback", json={"experiment": "x", "payoff": 1, **fields})
    assert answer.json()["detail"].startswith(f"{field}: ")


def test_metrics_add_up_as_the_payoff_does(server):
    site = Site(server, feedback={"aggregate": "sum", "revise_seconds": 30 * DAY})
    site.visit("u", decision_id="d")
    site.report("u", 10, "sale", metrics={"margin": 3, "items": 2})
    site.close("d")
    assert site.report("u", -4, "refund", metrics={"margin": -1})["status"] == "revised"
    (choice,) = site.decision("d")["choices"]
    assert (choice["payoff"], choice["metrics"]) == (6, {"margin": 2, "items": 2})


def test_a_lower_share_moves_units_one_way_and_one_switches_the_policy_off(server):
    site = Site(server, control={"arm": "old", "share": 0.5})
    requests = [{"unit": number} for number in range(400)]

    def control():
        answers = site.batch("/select", requests)
        assert all((each["group"] == "control") == (each["arm"] == "old") for each in answers)
        return {number for number, each in enumerate(answers) if each["group"] == "control"}

    half = control()
    assert 150 < len(half) < 250
    assert control() == half
    assert site.patch(control={"share": 0.2}).json()["control"]["arm"] == "old"
    assert set() < control() < half
    site.patch(control={"share": 1}, sticky_seconds=3600)
    assert len(control()) == 400
    site.patch(control=None, sticky_seconds=0)
    assert "group" not in site.visit(0)


def test_the_control_gets_the_arms_that_a_select_names_and_teaches_nothing(server):
    site = Site(server, control={"share": 1})
    choices = site.select("d", count=2, control_arm=["x", 7])["choices"]
    assert choices == [{"arm": "x", "probability": 1}, {"arm": "7", "probability": 1}]
    assert site.feedback("d", 9, arm="x") == "recorded"
    assert (site.learned(), server.get(f"{site.path}/results")["observations"]) == (0, 0)
    assert (site.decision("d")["group"], site.decision("d")["control_share"]) == ("control", 1)


@pytest.mark.parametrize(
    ("arm", "fields", "expected"),
    [
        ("b", {"count": 3}, "bac"),
        ("x", {"count": 9}, "xab"),
        (["c", "b", "a"], {"count": 2}, "cb"),
        (None, {"arms": ["z", "y"]}, "z"),
        (None, {"count": 3, "arms": ["a", "b", "c", "d"], "scores": {"c": -1, "d": 2}}, "dca"),
        ("a", {"count": 2, "scores": {"a": 1, "b": 2, "c": 3}}, "ac"),
        ("a", {"count": 2, "control_arm": ["c", "c"]}, "ca"),
        ("a", {"control_arm": ["c", "b"]}, "c"),
    ],
)
def test_switching_off_fails_no_select_and_follows_the_callers_ranking(sqlite_server, arm, fields, expected):
    site = Site(sqlite_server, control={"arm": arm, "share": 0})
    assert len(site.visit("u", **fields)["choices"]) == len(expected)
    site.patch(control={"share": 1})
    assert "".join(choice["arm"] for choice in site.visit("u", **fields)["choices"]) == expected


@pytest.mark.slow
def test_a_guardrail_switches_the_policy_off_and_is_armed_again_on_later_decisions(server):
    rules = [{"metric": "errors", "goal": "minimize", "tolerance": 0.01}]
    site = Site(server, policy={"name": "uniform"}, control={"arm": "old", "share": 0.5, "guardrails": rules})

    def play(units, broken):
        answers = site.batch("/select", [{"unit": unit} for unit in units])
        errors = [
            number % 7 == 0 or (broken and each["group"] == "policy") for number, each in enumerate(answers)
        ]
        reports = [
            {"unit": unit, "payoff": 1, "feedback_id": "f", "metrics": {"errors": int(error)}}
            for unit, error in zip(units, errors, strict=True)
        ]
        site.batch("/feedback", reports)

    def share():
        return server.get(site.path)["control"]["share"]

    def warned():
        return "guardrail" in [each["code"] for each in server.get(f"{site.path}/results")["warnings"]]

    play(range(400), broken=True)
    eventually(lambda: share() == 1)
    assert warned()
    assert site.visit("anyone")["group"] == "control"
    site.patch(control={"share": 0.5})
    play(range(400, 800), broken=False)
    assert not warned()
    assert share() == 0.5
    play(range(800, 1800), broken=True)
    eventually(lambda: share() == 1)
    assert [each["kind"] for each in server.get(f"{site.path}/changes")["changes"]] == [
        "guardrail",
        "patch",
        "guardrail",
    ]


def test_an_erasure_leaves_nothing_of_the_unit_and_keeps_the_log_whole(server):
    site = Site(server, feedback={"aggregate": "sum", "revise_seconds": 30 * DAY})
    secret = {"unit": "secret-user", "context": {"mail": "secret-mail"}}
    site.select("old", **secret), site.select("other", unit="v")
    site.report("secret-user", 7654321, "secret-order", metrics={"margin": 7654321}), site.report("v", 1, "f")
    site.close("other")
    site.report("secret-user", 7654321, "secret-extra")
    site.select("open", **secret)
    site.report("secret-user", 7654321, "secret-part")
    erase = {"erase": {"unit": "secret-user"}}
    assert [site.ask(**erase).json() for _ in range(2)] == [
        {"corrected": n, "relearned": True} for n in (2, 0)
    ]
    assert site.feedback("open", 7654321, feedback_id="secret-late") == "late"
    assert (site.mean(), rebuilt(server, site.name)["counts"]["observations"]) == (1, 1)
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{site.name}')"
    for table in ("decisions", "observations", "feedback", "attributions", "corrections", "changes"):
        text = str(server.sql(f"SELECT * FROM {table} WHERE {own}"))
        assert not any(trace in text for trace in ("secret", "7654321.0", "15308642.0")), table
    site.check()


def test_a_units_group_is_the_same_in_every_version(sqlite_server):
    sqlite_server.create(name="groups-stay", arms=["a"], control={"arm": "old", "share": 0.5})
    answers = [sqlite_server.post("/select", experiment="groups-stay", unit=unit) for unit in range(12)]
    assert "".join(each["group"][0] for each in answers) == "cpccpccppcpp"
