"""MENU, TOFU, HTINF and OptTINF with their bounds left out."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from hbalgo import Observation, Offer, Problem, create_policy
from hbalgo.exploring import exploring_warnings
from hbalgo.scenarios import create_scenario, play
from hbalgo.scenarios.finite import bare_arms

LINEAR = ("menu", "tofu")
NAMES = (*LINEAR, "htinf", "opttinf")
AB = Offer(["a", "b"])
BOUNDS = {"moment_order": 2, "moment_bound": 1, "horizon": 2800, "theta_bound": 1}


def world(name, seed, rounds):
    return replace(create_scenario(name, seed), horizon=rounds)


def ids(means, noise, rounds, goal="maximize"):
    return lambda seed: bare_arms(np.random.default_rng(seed), means, noise, rounds, goal)


def student(rng, means):
    return means + rng.standard_t(3, means.shape)


def rare(rng, means):
    return (rng.random(means.shape) < means) * rng.lognormal(3, 0.5, means.shape)


def fresh_vectors(seed):
    wild = world("wild", seed, 1000)

    def draw(rng, rounds):
        block = wild.draw(rng, rounds)
        return block._replace(payoffs=student(rng, block.means))

    return replace(wild, draw=draw)


def regret(name, create, delay=0, batch=1):
    scenarios = [replace(create(seed), batch=batch) for seed in range(3)]
    scores = (
        play(create_policy(name, each.problem), each, seed, delay) for seed, each in enumerate(scenarios)
    )
    return np.mean([score.percent_of_random() for score in scores])


def feed(policy, arm, payoffs, offer=AB):
    for payoff in payoffs:
        policy.update(Observation(offer, arm, payoff, 0.5))
    return policy.describe().state


def rescaled(scenario, unit):
    def draw(rng, rounds):
        block = scenario.draw(rng, rounds)
        return block._replace(means=block.means * unit, payoffs=block.payoffs * unit)

    return replace(scenario, draw=draw)


@pytest.mark.parametrize(
    ("name", "scenario"),
    [
        *((name, each) for name in LINEAR for each in ("S3", "revenue", "wild")),
        *((n, "losses") for n in NAMES),
    ],
)
def test_the_unit_of_the_payoff_changes_no_choice(name, scenario):
    def payoffs(unit):
        played = rescaled(world(scenario, 0, 400), unit)
        return np.array(play(create_policy(name, played.problem), played, 0).payoffs) / unit

    usual = payoffs(1)
    assert payoffs(1e-9) == approx(usual) and payoffs(3e7) == approx(usual)


@pytest.mark.parametrize("name", LINEAR)
def test_the_unit_of_the_vectors_changes_no_estimate(name):
    rng = np.random.default_rng(0)
    vectors, payoffs = rng.random((200, 1, 3)), rng.standard_t(2, 200)
    thetas = []
    for unit in (1, 1e-4, 1e5):
        policy = create_policy(name, Problem(dimension=3))
        for vector, payoff in zip(vectors, payoffs, strict=True):
            policy.update(Observation(Offer(unit * vector), "0", payoff))
        thetas.append(unit * np.array(policy.describe().state["theta"]))
    assert thetas[1] == approx(thetas[0]) and thetas[2] == approx(thetas[0])


@pytest.mark.parametrize("name", LINEAR)
@pytest.mark.parametrize(
    "create",
    [
        ids([0.02, 0.03, 0.15], rare, 2000),
        ids([1000, 1001, 1003], student, 500),
        ids([1000, 1001, 1003], student, 500, "minimize"),
        ids([1, 2, 1000], lambda rng, means: means, 300),
        fresh_vectors,
    ],
    ids=["sparse", "far-above-0", "far-below-0", "one-far-better", "changing-vectors"],
)
def test_the_linear_policies_learn(name, create):
    assert regret(name, create) < 50


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("pace", [{"delay": 50}, {"batch": 50}], ids=str)
def test_late_feedback_and_batches(name, pace):
    assert regret(name, lambda seed: world("S1" if name in LINEAR else "losses", seed, 1500), **pace) < 55


@pytest.mark.parametrize("name", NAMES)
def test_rare_losses(name):
    assert regret(name, ids([0.02, 0.2, 0.3], rare, 2000, "minimize")) < 60


def test_menu_has_the_papers_estimator_after_whole_epochs():
    rng, policy = np.random.default_rng(0), create_policy("menu", Problem(dimension=3), ridge=1)
    groups = policy.describe().state["groups"]
    vectors, payoffs = rng.random((12, 3)), rng.standard_t(2, (12, groups))
    for vector, epoch in zip(vectors, payoffs, strict=True):
        state = feed(policy, "0", epoch, Offer(vector[None]))
    gram = np.eye(3) + vectors.T @ vectors
    estimates = np.linalg.solve(gram, vectors.T @ payoffs).T
    apart = [[np.sqrt((a - b) @ gram @ (a - b)) for b in estimates] for a in estimates]
    medians = [np.median(np.delete(row, own)) for own, row in enumerate(apart)]
    assert np.array(state["gram"]) == approx(gram) and np.array(state["group_estimates"]) == approx(estimates)
    assert medians[state["chosen_group"]] == approx(min(medians))
    assert state["theta"] == state["group_estimates"][state["chosen_group"]]


def test_a_log_that_cycles_through_the_arms_gives_each_group_every_arm():
    groups = create_policy("menu", Problem(dimension=1)).describe().state["groups"]
    offer = Offer([str(arm) for arm in range(groups)])
    policy = create_policy("menu", Problem(arms=offer.arms))
    for arm in offer.arms.ids * groups:
        state = feed(policy, arm, [int(arm) + 1], offer)
    assert np.array(state["group_estimates"]) == approx(np.tile(np.arange(groups) + 1, (groups, 1)), rel=1e-4)


@pytest.mark.parametrize("at", [0, 150])
@pytest.mark.parametrize("name", LINEAR)
def test_an_outlier_moves_neither_the_estimate_nor_the_radius(name, at):
    payoffs = np.random.default_rng(0).normal(5, 1, 300)
    clean = feed(create_policy(name, Problem(arms=["a"])), "a", payoffs, Offer(["a"]))
    payoffs[at] = 1e12
    state = feed(create_policy(name, Problem(arms=["a"])), "a", payoffs, Offer(["a"]))
    assert state["theta"] == approx([5], abs=0.4) and state["radius"] < 2 * clean["radius"]


@pytest.mark.parametrize("bounds", [{}, BOUNDS])
def test_tofu_shows_the_payoff_that_it_truncates_as_it_was_reported(bounds):
    policy = create_policy("tofu", Problem("minimize", arms=AB.arms), **bounds)
    feed(policy, "a", np.linspace(0.1, 0.2, 30))
    state = feed(policy, "b", [900])
    assert [each for each in state["history"] if each["truncated"]] == [
        {"vector": [0, 1], "payoff": 900, "truncated": True}
    ]
    assert len(state["history"]) == state["kept_observations"] and state["theta"][1] == 0


def test_tofu_opens_a_snapshot_that_has_no_history():
    policy, restored = (create_policy("tofu", Problem(arms=AB.arms), **BOUNDS) for _ in range(2))
    state, snapshot = feed(policy, "b", [900, -70]), policy.snapshot()
    restored.restore(replace(snapshot, arrays={k: v for k, v in snapshot.arrays.items() if k != "history"}))
    assert restored.describe().state == state and len(state["history"]) == 2


def test_the_published_menu_shows_its_groups():
    state = feed(create_policy("menu", Problem(arms=AB.arms), **BOUNDS), "a", [1e9] * 100 + [4] * 170)
    assert np.array(state["group_estimates"]) == approx(np.array([[5e8, 0]] * 100 + [[2, 0]] * 170))
    assert (state["chosen_group"], state["estimated"]) == (100, {})


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        *((name, key, value) for name in LINEAR for key, value in {**BOUNDS, "ridge": 3}.items()),
        ("htinf", "moment_order", 2),
        ("htinf", "moment_bound", 1),
    ],
)
def test_what_is_given_is_used_and_only_the_rest_is_estimated(name, parameter, value):
    def state(**given):
        policy = create_policy(name, Problem("minimize", arms=AB.arms), **given)
        return feed(policy, "a", np.random.default_rng(0).normal(5, 1, 60))

    by_name, partly = state(), state(**{parameter: value * 0.75 if parameter == "moment_order" else value})
    assert partly["estimated"].keys() == by_name["estimated"].keys() - {parameter}
    moved = ("radius", "threshold", "learning_rate")
    assert [partly.get(key) for key in moved] != [by_name.get(key) for key in moved]


@pytest.mark.parametrize(("name", "scenario"), [("menu", "S1"), ("tofu", "S3"), ("tofu", "wild")])
def test_the_papers_constants_are_said_to_explore_and_the_estimated_ones_are_not(name, scenario):
    played = world(scenario, 0, 1000)
    by_name = create_policy(name, played.problem)
    published = create_policy(name, played.problem, **by_name.suggest(played.facts()))
    for policy in (by_name, published):
        play(policy, played, 0)
    assert [each.code for each in exploring_warnings(published, 1000)] == ["mostly_exploring"]
    assert exploring_warnings(by_name, 1000) == []


@pytest.mark.parametrize(("scale", "exploring"), [(None, False), (1000, True)])
def test_losses_on_too_large_a_scale_are_said_to_explore(scale, exploring):
    played = world("losses", 0, 2000)
    play(policy := create_policy("opttinf", played.problem, loss_scale=scale), played, 0)
    assert bool(exploring_warnings(policy, 2000)) == exploring
