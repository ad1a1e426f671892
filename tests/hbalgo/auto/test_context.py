"""`auto` on embeddings, tags, effects that bend and numbers that are categories."""

from dataclasses import replace

import numpy as np
import pytest

from hbalgo import Arm, Observation, Offer, choose, create_policy
from hbalgo.auto import offers
from hbalgo.auto.terms import id_key, joined, pack, unpacked
from hbalgo.scenarios import create_scenario, play

ARMS = Offer(["a", "b", "c"]).arms


def late_regret(draw, rounds=800):
    return np.mean([one_late_regret(draw, rounds, seed) for seed in range(2)])


def one_late_regret(draw, rounds, seed):
    """Over the last quarter of a run, as a share of uniform choice's. `draw` gives an offer and its means."""
    policy, rng, regrets = create_policy("auto"), np.random.default_rng(seed), []
    for _ in range(rounds):
        offer, means = draw(rng)
        index = offer.arms.index[choose(policy, offer, 1, rng)[0].arm]
        policy.update(Observation(offer, offer.arms.ids[index], means[index] + rng.standard_t(3) / 3))
        regrets.append([max(means) - means[index], max(means) - np.mean(means)])
    ours, uniform = np.sum(regrets[-rounds // 4 :], axis=0)
    return ours / uniform


def test_a_match_is_a_dot_product_or_an_overlap():
    arms = [{"e": (1.0, 2.0), "t": ("x", "y", "z")}, {"e": (1.0, 2.0, 3.0), "t": ("w",)}, {}]
    context = unpacked([pack("context", {"u": (3.0, -4.0), "seen": ("y", "z", "c")})])
    own, ids = unpacked([pack("arm", each) for each in arms]), np.array(list(map(id_key, "abc")))
    found = joined(offers.matches(own, ids, context, products=False))
    assert sorted(zip(found.rows.tolist(), found.values.tolist(), strict=True)) == [(0, -5), (0, 2), (2, 1)]


@pytest.mark.parametrize("name", ["towers", "tags"])
@pytest.mark.slow
def test_items_are_matched_with_users(name):
    world = replace(create_scenario(name, 0), horizon=400)
    assert play(create_policy("auto"), world, 0).percent_of_random() < 25


def test_an_embedding_in_the_context_picks_the_arm():
    weights = np.random.default_rng(1).normal(size=(3, 32)) / 32**0.5

    def draw(rng):
        user = rng.normal(size=32)
        return Offer(ARMS, {"user": user}), weights @ user

    assert late_regret(draw, 1200) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("name", ["u0", "u1", "u2", "u199"])
def test_no_name_decides_whether_a_feature_is_used(name):
    def draw(rng):
        context = {f"u{index}": value for index, value in enumerate(rng.normal(size=200).tolist())}
        return Offer(["a", "b"], context), [context[name], -context[name]]

    assert late_regret(draw, 800) < 0.15


def test_a_context_s_effect_may_bend():
    def draw(rng):
        hour = rng.uniform(0, 24)
        return Offer(ARMS, {"hour": hour}), [np.sin(hour / 2), 0.3, -np.sin(hour / 2)]

    assert late_regret(draw) < 0.15


def test_an_arm_s_number_may_be_best_in_the_middle():
    def draw(rng):
        prices = rng.uniform(5, 50, 6)
        arms = [Arm(str(rng.integers(10**9)), {"price": price}) for price in prices]
        return Offer(arms), 2 * np.exp(-(((prices - 27) / 8) ** 2))

    assert late_regret(draw) < 0.2


def test_a_number_may_be_a_category():
    best = np.random.default_rng(1).integers(3, size=30)

    def draw(rng):
        store = int(rng.integers(30))
        return Offer(ARMS, {"store": 1000 + store}), np.eye(3)[best[store]]

    assert late_regret(draw, 1200) < 0.15


def rich_offer(rng):
    def features():
        return {"e": rng.normal(size=4), "t": rng.choice(list("xyz"), 2), "n": int(rng.integers(5)), "s": "x"}

    return Offer([Arm(str(arm), features()) for arm in rng.choice(150, 5, replace=False)], features())


@pytest.mark.slow
def test_a_snapshot_at_any_point_continues_bit_for_bit():
    original, restored, rng = create_policy("auto"), create_policy("auto"), np.random.default_rng(0)
    for step in range(330):
        offer = rich_offer(rng)
        assert original.probabilities(offer, rng).tolist() == restored.probabilities(offer, rng).tolist()
        late = step - rng.exponential(30)
        observation = Observation(offer, offer.arms.ids[0], rng.pareto(1.5), slot=step % 3, decided_at=late)
        original.update(observation)
        restored.update(observation)
        if step % 7 == 0:
            restored.restore(restored.snapshot())
    expected, arrays = original.snapshot().arrays, restored.snapshot().arrays
    assert all(arrays[name].tobytes() == array.tobytes() for name, array in expected.items())


def test_a_large_offer_is_taken_in_slices_with_the_same_answer(monkeypatch):
    policy, rng = create_policy("auto"), np.random.default_rng(0)
    for _ in range(60):
        offer = rich_offer(rng)
        policy.update(Observation(offer, offer.arms.ids[0], rng.normal()))
    whole = policy.probabilities(offer, rng)
    monkeypatch.setattr(offers, "_TERMS_AT_ONCE", 10)
    assert policy.probabilities(Offer(list(offer.arms), offer.context), rng) == pytest.approx(whole)
