from collections import deque
from math import sqrt

import numpy as np
import pytest
from pytest import approx

from hbalgo import InvalidInput, Observation, Offer, Problem, choose, create_policy
from hbalgo.finite import cumulative_losses
from hbalgo.finite.tsallis import leader_distribution
from tests.hbalgo.finite import transcriptions

AB, ABC = Offer(["a", "b"]), Offer(["a", "b", "c"])
FAMILY = {
    "htinf": {"moment_order": 2, "moment_bound": 1},
    "opttinf": {"loss_scale": 1},
    "tsallis-inf": {"loss_scale": 1},
    "adatinf": {"horizon": 5000},
}


def create(name, goal="minimize", **overrides):
    return create_policy(name, Problem(goal), **FAMILY[name] | overrides)


def probabilities(policy, offer):
    return policy.probabilities(offer, np.random.default_rng(0))


def observe(policy, arm, payoff, probability, offer=AB):
    policy.update(Observation(offer, arm, payoff, probability))
    return policy.describe().state


def play(policy, offer, payoffs, rounds):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        (choice,) = choose(policy, offer, 1, rng)
        policy.update(Observation(offer, choice.arm, payoffs[choice.arm], choice.probability))


def codes(policy):
    return [warning.code for warning in policy.describe().warnings]


@pytest.mark.parametrize(("goal", "delay"), [("minimize", 0), ("maximize", 15)])
@pytest.mark.parametrize(
    ("name", "parameters", "transcribe", "unit"),
    [
        ("htinf", {"moment_bound": 4}, lambda: transcriptions.Htinf(3, 2, 2), 1),
        ("htinf", {"moment_order": 1.5, "moment_bound": 8}, lambda: transcriptions.Htinf(3, 1.5, 4), 1),
        ("htinf", {"moment_order": 1.1}, lambda: transcriptions.Htinf(3, 1.1, 1), 1),
        ("opttinf", {"loss_scale": 10}, lambda: transcriptions.Htinf(3), 10),
        ("tsallis-inf", {"loss_scale": 10}, lambda: transcriptions.Htinf(3, skips=False), 10),
        ("adatinf", {"horizon": 400}, lambda: transcriptions.Adatinf(3, 400), 1),
        ("adatinf", {"horizon": 2, "loss_scale": 10}, lambda: transcriptions.Adatinf(3, 2), 10),
    ],
)
def test_every_round_matches_the_source(name, parameters, transcribe, unit, goal, delay):
    policy, source = create(name, goal, payoff_ceiling=5, **parameters), transcribe()
    rng, waiting = np.random.default_rng(0), deque()
    for _ in range(400):
        x = source.x()
        assert probabilities(policy, ABC) == approx(x, rel=1e-9, abs=0)
        i = rng.choice(3, p=x)
        waiting.append((i, x[i], [0.5, 1, 2][i] * rng.pareto(2) - 0.05))
        if len(waiting) > delay:
            i, x_i, loss = waiting.popleft()
            source.observe(i, x_i, loss)
            state = observe(
                policy, "abc"[i], unit * loss if goal == "minimize" else 5 - unit * loss, x_i, ABC
            )
            assert list(state["cumulative_losses"].values()) == approx(source.L, rel=1e-9)
    assert min(source.L) > 0 and (state["skipped"] > 0) == (name != "tsallis-inf")
    assert state.get("doublings", 1) > 0


def test_tsallis_inf_on_paper():
    # z = 5/4 and a scaled gap of 5/12 give x = ((5/3)⁻², (5/4)⁻²). In round 2, 1/η = √2.
    policy = create("tsallis-inf")
    assert probabilities(policy, AB).tolist() == [0.5, 0.5]
    observe(policy, "a", 5 / 12 * sqrt(2) * 0.5, 0.5)
    assert probabilities(policy, AB) == approx([0.36, 0.64])


@pytest.mark.parametrize(
    ("name", "parameters"), [("htinf", {"moment_bound": 100}), ("opttinf", {"loss_scale": 10})]
)
@pytest.mark.parametrize(("loss", "learned"), [(1.03, True), (1.04, False), (-1.04, False)])
def test_a_loss_above_the_threshold_is_skipped_not_clipped(name, parameters, loss, learned):
    # In round 1, r = (1 − 2^(−1/3)) × 10 × √0.25 = 1.0315.
    state = observe(create(name, **parameters), "a", loss, 0.25)
    assert state["cumulative_losses"]["a"] * state["learning_rate"] == approx(
        loss * 4 / (10 * sqrt(2)) if learned else 0
    )
    assert state["skipped"] == (not learned)


def test_adatinf_on_paper():
    # B = √(2 × 50) = 10. A skipped loss of 50 jumps to J = ⌈log₂ 5⌉ + 1 = 4.
    policy = create("adatinf", horizon=49)
    state = observe(policy, "a", 50, 0.5)
    assert (state["doublings"], state["cost"], state["cumulative_losses"]["a"]) == (4, 50, 0)
    # Now r = 0.2063 × 16 × √(2 × 0.5) = 3.3, and the cost is 2 × 9 / 16.
    state = observe(policy, "a", 3, 0.5)
    assert (state["doublings"], state["cost"], state["cumulative_losses"]["a"]) == (4, approx(51.125), 6)


def test_adatinf_takes_a_free_round_on_a_smaller_offer():
    policy = create("adatinf", horizon=49)
    observe(policy, "a", 9, 0.5)
    assert observe(policy, "a", 0, 1.0, Offer(["a"]))["doublings"] == 1


@pytest.mark.parametrize("name", FAMILY)
def test_maximising_needs_a_ceiling(name):
    with pytest.raises(InvalidInput, match=r"payoff_ceiling.*locks in.*`auto`"):
        create(name, "maximize")


@pytest.mark.parametrize("name", FAMILY)
def test_only_first_slots_with_a_probability_are_learned(name):
    policy = create(name)
    with pytest.raises(InvalidInput, match="probability"):
        policy.check_observation(Observation(AB, "a", 0.1))
    policy.update(Observation(AB, "a", 0.1, 1.0, slot=1))
    assert policy.describe() == create(name).describe()


@pytest.mark.parametrize("name", FAMILY)
def test_a_new_or_long_absent_arm_neither_takes_all_the_traffic_nor_starves(name):
    policy, losses = create(name), {"a": 0.5, "b": 0.9, "c": 0.5}
    play(policy, ABC, losses, 100)
    play(policy, AB, losses, 2000)
    assert 0.2 < probabilities(policy, ABC)[2] < 0.7
    assert 0.2 < probabilities(policy, Offer(["a", "b", "new"]))[2] < 0.5
    # Also beside arms that are far behind a leader who has gone.
    assert probabilities(policy, Offer(["b", "new"])) == approx([0.5, 0.5])


def test_the_best_arm_is_found_when_each_offer_is_a_random_few():
    policy, rng = create("opttinf"), np.random.default_rng(0)
    ids = [str(arm) for arm in range(10)]
    for _ in range(3000):
        offer = Offer(rng.permutation(ids)[:4].tolist())
        (choice,) = choose(policy, offer, 1, rng)
        policy.update(Observation(offer, choice.arm, 0.1 if choice.arm == "7" else 0.6, choice.probability))
    x = probabilities(policy, Offer(ids))
    assert x[7] > 5 * np.delete(x, 7).max()


@pytest.mark.parametrize("order", [1 + 1e-15, 1.001, 1.5, 2])
def test_no_probability_underflows(order):
    x = leader_distribution(np.append(np.geomspace(1e100, 1e-20, 5000), np.zeros(5000)), order)
    assert x.min() > 0 and x.sum() == approx(1, abs=1e-12)
    assert (np.diff(x) >= 0).all() and 1e-4 < x[-1] < 2e-4


@pytest.mark.parametrize("name", FAMILY)
def test_ten_thousand_arms(name):
    policy, offer = create(name), Offer(map(str, range(10_000)))
    observe(policy, "17", 0.001, 1e-4, offer)
    # A gap of 10 at 1/η = √2, with z close to √10,000.
    assert probabilities(policy, offer)[17] == approx((100 + 10 / sqrt(2)) ** -2, rel=1e-4)


def test_a_churning_catalogue_forgets_the_arms_offered_longest_ago(monkeypatch):
    monkeypatch.setattr(cumulative_losses, "MAX_REMEMBERED_ARMS", 20)
    policy = create("tsallis-inf")
    for step in range(100):
        state = observe(policy, "bad", 0.5, 0.5, Offer(["bad", "good", f"passing-{step}"]))
    losses = state["cumulative_losses"]
    assert len(losses) <= 20 and "passing-99" in losses
    assert (losses["bad"], losses["good"]) == (100, 0)


def test_a_wrong_unit_is_warned_of():
    milliseconds = {"a": 10, "b": 100}
    play(policy := create("opttinf"), AB, milliseconds, 500)
    assert codes(policy) == ["many_losses_skipped"]
    play(policy := create("opttinf", loss_scale=100), AB, milliseconds, 500)
    assert codes(policy) == [] and probabilities(policy, AB)[0] > 0.9


@pytest.mark.parametrize(
    ("name", "goal", "parameters", "code"),
    [
        ("htinf", "minimize", {}, "moment_bound_exceeded"),
        ("opttinf", "maximize", {"payoff_ceiling": 2}, "payoff_ceiling_exceeded"),
        ("tsallis-inf", "minimize", {}, "loss_out_of_range"),
        ("adatinf", "minimize", {"horizon": 20}, "horizon_passed"),
    ],
)
def test_a_broken_declaration_is_warned_of(name, goal, parameters, code):
    policy = create(name, goal, **parameters)
    play(policy, AB, {"a": 1, "b": 1}, 20)
    assert codes(policy) == []
    play(policy, AB, {"a": 5, "b": 5}, 20)
    assert codes(policy) == [code]
