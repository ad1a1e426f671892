"""Feedback with no settings, through a real server."""

import json
import time
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from hbandit import Client
from tests.hbandit.web.api.test_feedback import DAY, Experiment
from tests.support.corrections import assert_as_if_imported, exported
from tests.support.results import play, results, warnings
from tests.support.server import Server, eventually
from tests.support.traffic import rebuilt

UNIFORM = {"name": "uniform"}


def create(server, goal="maximize", **rules):
    return server.create(stated=False, policy=UNIFORM, arms=["a", "b", "c"], goal=goal, feedback=rules)


def every(period, payoff):
    """Reports one in `period` of each arm's choices."""
    counts = Counter()

    def payoff_of(arm):
        counts[arm] += 1
        return payoff if counts[arm] % (period[arm] if isinstance(period, dict) else period) == 0 else None

    return payoff_of


def statuses(server, name):
    return Counter((row["status"], row["payoff"]) for row in exported(server, name))


def settled(server, name, observations):
    eventually(lambda: server.get(f"/experiments/{name}")["counts"]["observations"] == observations)
    rebuilt(server, name)
    return results(server, name)


def test_the_defaults_and_a_first_payoff_that_shows_at_once(server):
    experiment = Experiment(server, stated=False)
    rules = {"window_seconds": DAY, "default_payoff": "auto", "aggregate": "auto", "revise_seconds": 30 * DAY}
    assert server.get(f"/experiments/{experiment.name}")["feedback"] == rules
    experiment.select("order")
    assert (experiment.feedback("order", 54.9), experiment.learned()) == ("recorded", 1)


def test_a_short_retention_shortens_the_default_revision_and_a_create_is_still_a_retry(tmp_path):
    url = f"sqlite:///{tmp_path}/hbandit.db"
    with Server(url, retention_days=7) as server:
        assert (
            server.get(f"/experiments/{server.create(stated=False, name='x')}")["feedback"]["revise_seconds"]
            == 7 * DAY
        )
    with Server(url) as server:
        assert server.post("/experiments", name="x")["feedback"]["revise_seconds"] == 7 * DAY
        other = {"name": "x", "feedback": {"default_payoff": None}}
        assert server.http.post("/experiments", json=other).status_code == 409


def test_an_id_that_the_caller_chose_adds_a_part_and_one_that_the_client_made_does_not(server):
    experiment = Experiment(server, stated=False)
    experiment.select("d")
    with Client(server.url) as client:
        assert [client.feedback(experiment.name, "d", 15) for _ in range(2)] == ["recorded", "duplicate"]
    assert (
        experiment.feedback("d", 16)
        == experiment.feedback("d", 16, feedback_id="retry:1")
        == "payoff_conflict"
    )
    assert [experiment.feedback("d", 500, feedback_id="second") for _ in range(2)] == [
        "recorded",
        "duplicate",
    ]
    assert experiment.feedback("d", 15) == "duplicate"
    experiment.close("d")
    assert experiment.feedback("d", -100, feedback_id="refund") == "revised"
    (row,) = exported(server, experiment.name)
    assert (row["payoff"], [each["payoff"] for each in row["feedback"]]) == (415, [15, 500, -100])


def test_a_shop_that_reports_only_purchases_learns_its_zeros_long_before_the_window_ends(server):
    name = create(server)
    played = play(server, name, 600, every({"a": 2, "b": 5, "c": 20}, 10))
    shown = settled(server, name, 600)
    sales = sum(payoff is not None for _, payoff in played)
    assert statuses(server, name) == {("observed", 10): sales, ("defaulted", 0): 600 - sales}
    assert (shown["leader"], shown["silence"]["counted_as"], shown["warnings"]) == ("a", 0, [])
    assert shown["silence"]["share"] == pytest.approx(1 - sales / 600)

    silent = next(row["decision_id"] for row in exported(server, name) if row["status"] == "defaulted")
    assert server.post("/feedback", experiment=name, decision_id=silent, payoff=7) == {"status": "recorded"}
    assert statuses(server, name)["observed", 7] == 1
    assert_as_if_imported([server], name)


def test_calls_that_time_out_in_silence_count_as_twice_the_99th_percentile(server):
    name = create(server, "minimize")
    played = play(server, name, 300, {"a": None, "b": 100, "c": 150}.get)
    shown = settled(server, name, 300)
    assert statuses(server, name)["defaulted", 300] == sum(arm == "a" for arm, _ in played)
    assert (shown["leader"], shown["silence"]["counted_as"]) == ("b", 300)


@pytest.mark.parametrize(("goal", "payoffs"), [("minimize", [50, 60]), ("maximize", [0, 1])])
def test_a_sample_of_latencies_and_lost_feedback_teach_nothing_by_their_silence(sqlite_server, goal, payoffs):
    server, sampled, rng = sqlite_server, every(2, 1), np.random.default_rng(0)
    name = create(server, goal, window_seconds=2)
    played = play(server, name, 400, lambda arm: sampled(arm) and int(rng.choice(payoffs)))
    eventually(lambda: not any(status == "pending" for status, _ in statuses(server, name)))
    shown = results(server, name)
    assert shown["observations"] == sum(payoff is not None for _, payoff in played)
    assert (shown["silence"]["counted_as"], shown["silence"]["share"]) == (None, pytest.approx(0.5, abs=0.01))


def test_failures_alone_count_silence_as_zero_and_name_no_winner_until_the_remedy_is_applied(sqlite_server):
    server = sqlite_server
    name = create(server, "minimize")
    for _ in range(2):
        play(server, name, 1000, every({"a": 30, "b": 3, "c": 3}, 1))
    shown = settled(server, name, 2000)
    (warning,) = shown["warnings"]
    assert (shown["leader"], shown["winner"], warning["code"]) == ("a", None, "silence_in_doubt")
    assert "`feedback.default_payoff`" in warning["message"]
    server.http.patch(f"/experiments/{name}", json=warning["remedies"][0]["change"]).raise_for_status()
    shown = settled(server, name, 2000)
    assert (shown["winner"], shown["warnings"]) == ("a", [])


def test_a_change_of_reading_corrects_earlier_silences(sqlite_server):
    server = sqlite_server
    name = create(server)
    play(server, name, 90, every(2, 5))
    settled(server, name, 90)
    reported = statuses(server, name)["observed", 5]
    played = play(server, name, 300, every(2, 0))
    settled(server, name, reported + sum(payoff is not None for _, payoff in played))
    assert not any(status == "defaulted" for status, _ in statuses(server, name))
    assert_as_if_imported([server], name)


@pytest.mark.parametrize("comes_after_all", [False, True])
def test_silence_while_the_sender_is_down_is_not_counted(server, comes_after_all):
    name = create(server)
    play(server, name, 200, every(2, 5))
    settled(server, name, 200)
    lost = server.post("/select/batch", requests=[{"experiment": name}] * 300)["results"]
    assert list(eventually(lambda: warnings(server, name))) == ["feedback_stopped"]
    assert results(server, name)["silence"]["counted_as"] is None
    play(server, name, 200, every(2, 5))
    assert settled(server, name, 400)["warnings"] == []
    if comes_after_all:
        backlog = [
            {"experiment": name, "decision_id": each["decision_id"], "payoff": 5} for each in lost[::2]
        ]
        server.post("/feedback/batch", requests=backlog)
        assert settled(server, name, 700)["mean"] == pytest.approx(2.5, abs=0.05)


def test_silence_that_no_later_feedback_vouches_for_is_learned_at_its_windows_end(sqlite_server):
    name = create(sqlite_server, window_seconds=2)
    play(sqlite_server, name, 30, every(3, 5))
    play(sqlite_server, name, 10, lambda arm: None)
    settled(sqlite_server, name, 40)


def test_a_shuffled_batch_at_the_end_of_the_day_revises_nothing(sqlite_server):
    server, rng = sqlite_server, np.random.default_rng(0)
    name, day = create(server), []
    for _ in range(2):
        for _ in range(10):
            day += server.post("/select/batch", requests=[{"experiment": name}] * 20)["results"]
            time.sleep(0.2)
        for part in np.array_split(rng.permutation([each["decision_id"] for each in day]), 5):
            reports = [{"experiment": name, "decision_id": key, "payoff": 1} for key in part]
            server.post("/feedback/batch", requests=reports)
        day.clear()
    settled(server, name, 400)
    assert sum(row["corrected_at"] is not None for row in exported(server, name)) <= 4


def test_slots_units_deferred_decisions_and_a_control_across_a_kill_and_two_replicas(postgres):
    url, rng = postgres.new_database(), np.random.default_rng(0)
    with Server(url) as first, Server(url) as second:
        control = {"arm": ["x", "y"], "share": 0.3}
        name, spent = first.create(stated=False, policy=UNIFORM, arms=["a", "b", "c"], control=control), 0
        for turn in range(4):
            one, other = (first, second) if turn % 2 else (second, first)
            asked = [
                {"experiment": name, "count": 2, "unit": f"{turn}-{number}", "defer": number >= 50}
                for number in range(60)
            ]
            made = one.post("/select/batch", requests=asked)["results"]
            for each in made[50:55]:
                other.post("/activate", experiment=name, decision_id=each["decision_id"])
            orders = [
                {"experiment": name, "unit": request["unit"], "arm": each["arm"], "feedback_id": order}
                | {"payoff": int(rng.integers(1, 100))}
                for request, each in list(zip(asked, made, strict=True))[:55:3]
                for order in ("first", "second")
            ]
            other.post("/feedback/batch", requests=orders)
            spent += sum(order["payoff"] for order in orders)
            if turn == 1:
                first.restart()
        settled(first, name, 4 * 55 * 2)
        rows = exported(second, name)
        assert sum(row["payoff"] or 0 for row in rows) == spent
        assert sum(row["observation_number"] is None for row in rows) == 4 * 5 * 2
        assert_as_if_imported([first, second], name)


def test_new_rules_count_the_past_anew_and_leave_imported_and_corrected_rows(server):
    experiment = Experiment(server, default_payoff=None, aggregate="first", revise_seconds=0)
    name, path = experiment.name, f"/experiments/{experiment.name}"
    for key in ("silent", "bought", "corrected"):
        experiment.select(key)
    experiment.feedback("bought", 10, feedback_id="one")
    server.post(f"{path}/corrections", payoffs=[{"decision_id": "corrected", "payoff": 3}])
    server.post(f"{path}/import?format=jsonl", arm="a", payoff=4, decision_id="imported")
    experiment.close("silent")
    times = {row["decision_id"]: row["decided_at"] for row in exported(server, name)}

    def changed(**rules):
        with Client(server.url) as client:
            client.update_experiment(name, **rules)
        rebuilt(server, name)
        rows = exported(server, name)
        assert {row["decision_id"]: row["decided_at"] for row in rows} == times
        assert_as_if_imported([server], name)
        return [(row["observation_number"], row["status"], row["payoff"]) for row in rows]

    kept = [(2, "observed", 3), (3, "observed", 4)]
    assert changed(default_payoff=0) == [(1, "observed", 10), *kept, (4, "defaulted", 0)]
    changed(default_payoff=-1, aggregate="auto", revise_seconds=30 * DAY)
    sent = [experiment.feedback("bought", 10, feedback_id=key) for key in ("one", "two")]
    assert sent == ["duplicate", "revised"]
    assert changed(aggregate="sum") == [(1, "observed", 20), *kept, (4, "defaulted", -1)]
    assert changed(default_payoff=None, aggregate="first") == [
        (1, "observed", 10),
        *kept,
        (4, "expired", None),
    ]


def test_new_rules_do_not_bring_back_what_was_voided(sqlite_server):
    experiment = Experiment(sqlite_server, default_payoff=None, revise_seconds=0)
    path = f"/experiments/{experiment.name}"
    experiment.select("d"), experiment.close("d")
    sqlite_server.post(
        f"{path}/corrections", void={"from": "2000-01-01T00:00:00Z", "to": "2999-01-01T00:00:00Z"}
    )
    sqlite_server.http.patch(path, json={"feedback": {"default_payoff": 0}}).raise_for_status()
    assert rebuilt(sqlite_server, experiment.name)["counts"]["observations"] == 0


def test_a_job_that_follows_the_export_gets_all_feedback_once(server):
    experiment = Experiment(server, default_payoff=0, aggregate="first", revise_seconds=0)
    name, held = experiment.name, {"after": 0, "corrected_after": datetime(2000, 1, 1, tzinfo=UTC)}

    def news():
        query = held | {"corrected_after": held["corrected_after"].isoformat()}
        text = server.http.get(f"/experiments/{name}/decisions", params=query).text
        rows = [json.loads(line) for line in text.splitlines()]
        times = [datetime.fromisoformat(row["corrected_at"]) for row in rows if row["corrected_at"]]
        held["after"] = max([held["after"], *(row["observation_number"] or 0 for row in rows)])
        held["corrected_after"] = max([held["corrected_after"], *times])
        return sorted((part["status"], part["payoff"]) for row in rows for part in row["feedback"] or ())

    (
        experiment.select("bought", unit="u"),
        experiment.select("silent"),
        experiment.select("hidden", defer=True),
    )
    experiment.feedback("bought", 1), experiment.feedback("hidden", 2)
    assert (news(), news()) == ([("recorded", 1), ("recorded", 2)], [])
    experiment.close("hidden")
    assert news() == [("recorded", 1)]
    assert experiment.feedback("silent", 3) == "late"
    server.post(
        "/feedback", experiment=name, unit="u", feedback_id="again", payoff=500, metrics={"margin": 9}
    )
    assert (news(), news()) == ([("late", 3), ("unattributed", 500)], [])

    *_, astray = exported(server, name)
    assert (astray["unit"], astray["feedback"][0]["metrics"]) == ("u", {"margin": 9})
    for form in ("jsonl", "csv", "parquet"):
        export = server.http.get(f"/experiments/{name}/decisions?format={form}").content
        answer = server.http.post(f"/experiments/{server.create()}/import?format={form}", content=export)
        assert answer.json() == {"imported": 2, "duplicates": 0, "skipped": 2}
    server.post(f"/experiments/{name}/corrections", erase={"unit": "u"})
    assert not any(row["unit"] for row in exported(server, name))
