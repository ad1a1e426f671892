"""`auto` with the caller's scores, its explanations, and the scorer that it publishes."""

import io

import numpy as np
import pytest

from hbalgo import Arm, InvalidInput, Observation, Offer, Problem, Snapshot, choose, create_policy
from hbalgo.auto.scorer import Scorer
from tests.hbalgo.auto.runs import probabilities, rate, run

LOOKED_AT = [1, 0.5, 0.25]


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
def test_it_starts_by_following_the_scores(goal):
    policy, offer = (
        create_policy("auto", Problem(goal)),
        Offer(list("abcd"), scores={"a": -3, "b": 7, "c": 1}),
    )
    rng = np.random.default_rng(0)
    pages = [[choice.arm for choice in choose(policy, offer, 2, rng)] for _ in range(200)]
    assert pages.count(["b", "c"]) > 180
    shares = probabilities(policy, Offer(list("ad"), scores={"a": -3}))
    assert shares["a"] == shares["d"]


def test_the_unit_of_the_scores_changes_nothing():
    def chosen(change):
        def offers(rng):
            return Offer(scores=dict(zip("abcd", change(rng.normal(size=4)).tolist(), strict=True)))

        return run(create_policy("auto"), offers, lambda rng, *_: rng.normal(), 150)

    assert chosen(lambda scores: scores) == chosen(lambda scores: 1e9 * np.exp(scores) - 5)


def test_it_departs_from_scores_that_are_wrong():
    def departs(seed):
        policy, offer = create_policy("auto"), Offer(scores={"a": 3, "b": 2, "c": 1})
        return (
            run(policy, offer, lambda rng, _, arm: rng.normal(arm == "c"), 1500, seed)[-200:].count("c") > 150
        )

    assert rate(departs, 5) >= 0.8


@pytest.mark.parametrize(
    "paid", [lambda rng, mean: rng.normal(mean), lambda rng, mean: 10.0 * (rng.random() < mean / 10)]
)
def test_an_arm_is_not_credited_with_the_callers_it_is_offered_to(paid):
    usual, members = Offer(["a", "b"]), Offer(["a", "b", "gold"])

    def resists(seed):
        policy = create_policy("auto")
        run(
            policy,
            lambda rng: members if rng.random() < 0.3 else usual,
            lambda rng, offer, arm: paid(rng, (6 if offer is members else 1) - 2 * (arm == "gold")),
            2500,
            seed,
        )
        return probabilities(policy, members)["gold"] < 0.2

    assert rate(resists, 5) >= 0.8


def shelf(rng):
    arms = [
        Arm(
            f"item-{rng.integers(10**9)}",
            {"price": rng.lognormal(2, 0.6), "colour": rng.choice(["red", "blue"])},
        )
        for _ in range(6)
    ]
    return Offer(arms, {"hour": rng.uniform(0, 24)})


@pytest.fixture(scope="module")
def shop():
    """One look in four buys, for about the price."""
    policy, rng = create_policy("auto"), np.random.default_rng(0)
    for _ in range(1200):
        offer = shelf(rng)
        for slot, choice in enumerate(choose(policy, offer, 3, rng)):
            price = offer.arms.named[offer.arms.index[choice.arm]]["price"]
            payoff = (rng.random() < LOOKED_AT[slot] / 4) * price * rng.lognormal(-0.02, 0.2)
            policy.update(Observation(offer, choice.arm, payoff, choice.probability, slot))
    return policy


def test_estimates_are_in_the_payoff_s_unit_and_reasons_name_the_feature(shop):
    offer = Offer(
        [Arm("cheap", {"price": 6, "colour": "red"}), Arm("dear", {"price": 16, "colour": "red"})],
        {"hour": 9},
    )
    explained = shop.explain(offer, "dear")
    for arm, truth in (("cheap", 1.5), ("dear", 4)):
        mean, error = explained.estimates[arm]
        assert 0 < error < truth / 4 and mean == pytest.approx(truth, rel=0.3)
    assert explained.reasons[0] == ("price", pytest.approx(1.25, rel=0.4))
    with pytest.raises(InvalidInput, match="not among"):
        shop.explain(offer, "other")


def test_the_description_has_the_features_importance_and_the_slots_effects(shop):
    described = shop.describe()
    assert described.features[0][0] == "price" and sum(
        share for _, share in described.features
    ) == pytest.approx(1)
    assert dict(described.slots) == pytest.approx(dict(enumerate(LOOKED_AT)), rel=0.4)


def test_features_of_no_use_mostly_have_no_importance():
    def none_matters(seed):
        policy, rng = create_policy("auto"), np.random.default_rng(seed)
        for _ in range(200):
            offer = Offer(["a", "b"], {"age": rng.normal(), "country": str(rng.integers(4))})
            policy.update(Observation(offer, "ab"[rng.integers(2)], rng.normal()))
        return dict(policy.describe().features) == {"age": 0, "country": 0}

    assert np.mean(list(map(none_matters, range(12)))) >= 0.5


def test_theta_is_in_the_units_of_the_vector_and_the_payoff():
    policy = create_policy("auto", Problem("minimize", dimension=2))
    run(
        policy,
        lambda rng: Offer(rng.random((5, 2)) * [1, 100]),
        lambda rng, offer, arm: rng.normal(offer.arms.vectors[int(arm)] @ [3, -0.02], 0.1),
        600,
    )
    assert policy.describe().state["theta"] == pytest.approx([3, -0.02], rel=0.1)


def test_a_scorer_is_plain_arrays_and_chooses_alone(shop):
    file, saved, offer = io.BytesIO(), shop.scorer.snapshot(), shelf(np.random.default_rng(1))
    np.savez(file, **saved.arrays)
    assert file.tell() < 200_000
    with np.load(io.BytesIO(file.getvalue()), allow_pickle=False) as arrays:
        shipped = Scorer.restore(Snapshot(saved.format, dict(arrays)))
    assert shipped.probabilities(offer).tolist() == list(probabilities(shop, offer).values())


@pytest.mark.parametrize("dimension", [18, 27, 34])
def test_a_restored_scorer_rounds_as_the_original_does(dimension):
    policy, rng = create_policy("auto", Problem(dimension=dimension)), np.random.default_rng(0)
    run(policy, lambda rng: Offer(rng.random((3, dimension))), lambda rng, *_: rng.normal(), 30)
    restored = Scorer.restore(policy.scorer.snapshot())
    for offer in map(Offer, rng.random((20, 3, dimension))):
        assert restored.beliefs(offer).variances.tolist() == policy.scorer.beliefs(offer).variances.tolist()


def test_learning_never_touches_a_published_scorer():
    policy, payoff = (
        create_policy("auto", half_life=100),
        lambda rng, *_: rng.pareto(2) * (rng.random() < 0.5),
    )
    run(policy, shelf, payoff, 100)
    published = policy.published()
    before = published.scorer.snapshot().arrays
    run(policy, shelf, payoff, 200, seed=1)
    assert published.scorer is not policy.scorer
    assert all((before[name] == array).all() for name, array in published.scorer.snapshot().arrays.items())


def test_several_slots_cost_one_scoring(shop, monkeypatch):
    calls, beliefs = [], Scorer.beliefs
    monkeypatch.setattr(Scorer, "beliefs", lambda *given: calls.append(1) or beliefs(*given))
    assert len(choose(shop, shelf(np.random.default_rng(1)), 5, np.random.default_rng(0))) == 5
    assert len(calls) == 1
