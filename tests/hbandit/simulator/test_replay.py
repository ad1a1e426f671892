import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from threading import Barrier

import pytest

from hbalgo import POLICIES
from hbalgo.scenarios import create_scenario
from hbandit import Client, NotFound
from hbandit.simulator.players import InProcess, OverHttp
from hbandit.simulator.replay import Pace, Replay
from tests.support.server import Server

SEED = 5
# A scenario, a policy, and enough rounds that its choices depend on what it has learned.
CASES = [
    ("S1", "menu", {}, 640),
    ("S3", "tofu", {"exploration": 0.1}, 160),
    ("refund", "htinf", {}, 160),
    ("wild", "auto", {}, 160),
    ("segments", "auto", {}, 160),
]


def world(scenario_name, policy_name, overrides, rounds):
    scenario = replace(create_scenario(scenario_name, SEED), horizon=rounds)
    policy = {"name": policy_name, **POLICIES[policy_name].suggest(scenario.facts()), **overrides}
    return scenario, policy


class Recorded:
    """Keeps every choice with its probability, which shows a difference in state long before an arm does."""

    def __init__(self, player):
        self.player, self.choices, self.feedback = player, [], player.feedback

    def select(self, offers):
        choices = self.player.select(offers)
        self.choices += choices
        return choices


def choices(scenario, player, pace, advance=lambda rounds: None):
    recorded = Recorded(player)
    Replay(scenario, recorded, SEED, pace).run(advance)
    return recorded.choices


@pytest.mark.parametrize("case", CASES[1:], ids=lambda case: f"{case[0]}-{case[1]}")
def test_a_sequential_client_gets_the_same_choices_as_in_process(server, case):
    scenario, policy = world(*case[:3], 30)
    with Client(server.url, timeout=60) as client:
        served = choices(
            scenario, OverHttp(client, f"same-{case[0]}", policy, scenario.problem, SEED), Pace()
        )
    assert served == choices(scenario, InProcess(policy, scenario.problem, SEED), Pace())
    assert served != choices(scenario, InProcess(policy, scenario.problem, SEED), Pace(delay=30))


def test_the_same_choices_when_the_server_is_killed_halfway(database_url):
    """Each case stops halfway, between its selects and their feedback, so that one kill serves them all."""
    pace = Pace(batch=20, delay=3)
    with Server(database_url) as server, Client(server.url, timeout=120, retries=100) as client:

        def kill():
            server.kill()
            # Not waited for: the client's retries must carry the replay across.
            server.launch()

        halfway = Barrier(len(CASES), action=kill, timeout=300)

        def play(case):
            scenario, policy = world(*case)
            made = count(pace.batch, pace.batch)
            player = OverHttp(client, case[0], policy, scenario.problem, SEED)
            served = choices(scenario, player, pace, lambda _: next(made) == case[3] // 2 and halfway.wait())
            assert served == choices(scenario, InProcess(policy, scenario.problem, SEED), pace), case
            assert served != choices(scenario, InProcess(policy, scenario.problem, SEED), Pace(delay=case[3]))
            return client.get_experiment(case[0])["counts"]

        first_process = server.process
        with ThreadPoolExecutor(len(CASES)) as pool:
            assert list(pool.map(play, CASES)) == [{"decisions": n, "observations": n} for *_, n in CASES]
        assert first_process.poll() == -signal.SIGKILL


def test_feedback_waits_for_the_delay_and_all_of_it_arrives():
    scenario, policy = world("refund", "uniform", {}, 10)
    player, reported = Recorded(InProcess(policy, scenario.problem, SEED)), {}
    player.feedback = lambda observations: reported.update(dict.fromkeys(observations, len(player.choices)))
    Replay(scenario, player, SEED, Pace(delay=3)).run()
    assert reported == {str(number): min(number + 1 + 3, 10) for number in range(10)}


def test_concurrent_callers_play_every_round_once_and_stop_at_an_error(sqlite_server):
    scenario, policy = world("refund", "uniform", {}, 100)
    with Client(sqlite_server.url, timeout=60) as client:
        player = OverHttp(client, "concurrent", policy, scenario.problem, SEED)
        assert len(choices(scenario, player, Pace(delay=5, concurrency=8))) == 100
        assert client.get_experiment("concurrent")["counts"] == {"decisions": 100, "observations": 100}
        client.delete_experiment("concurrent")
        with pytest.raises(NotFound):
            choices(scenario, player, Pace(concurrency=8))
