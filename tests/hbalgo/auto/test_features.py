"""`auto` on what recommenders have: ids, vectors, named features and a context."""

import os
import subprocess
import sys

import numpy as np
import pytest

from hbalgo import Arm, Observation, Offer, Problem, create_policy
from hbalgo.auto.constants import SPARSE_TERMS
from tests.hbalgo.auto.runs import probabilities, rate, run, shares_of

VECTORS = np.random.default_rng(0).random((12, 3))
MEANS = VECTORS @ [2, -1, 1]


def favourite(policy, offer):
    """The arm with most of the traffic, if there is one."""
    return next((arm for arm, share in probabilities(policy, offer).items() if share > 0.5), None)


@pytest.mark.parametrize(
    "features",
    [
        VECTORS,
        VECTORS * [1e-9, 1, 1e9],
        VECTORS + 1e6,
        np.hstack([VECTORS, VECTORS, 2 * VECTORS]),
        np.hstack([VECTORS, np.ones((12, 1)), np.zeros((12, 1))]),
    ],
    ids=["plain", "scaled", "shifted", "collinear", "constant"],
)
def test_awkward_vectors_are_harmless(features):
    policy = create_policy("auto", Problem(dimension=features.shape[1]))
    chosen = run(policy, Offer(features), lambda rng, _, arm: MEANS[int(arm)] + rng.standard_t(3) / 2, 2000)
    assert MEANS.max() - MEANS[list(map(int, chosen))].mean() < 0.1 * (MEANS.max() - MEANS.mean())


def test_ids_decide_where_vectors_say_nothing():
    policy, offer = create_policy("auto", Problem(dimension=2)), Offer(np.ones((4, 2)))
    run(policy, offer, lambda rng, _, arm: rng.normal(arm == "2"), 2000)
    assert favourite(policy, offer) == "2"


@pytest.mark.slow
def test_a_category_and_a_number_of_the_context_change_the_winner():
    def offers(rng):
        context = {"country": rng.choice(["DE", "FR"]), "year": rng.uniform(1950, 2010)}
        return Offer(["de", "fr", "young"], context | {"user": str(rng.integers(10**9))})

    def payoff(rng, offer, arm):
        own = (
            (offer.context["year"] - 1980) / 10 if arm == "young" else arm == offer.context["country"].lower()
        )
        return own + rng.standard_t(3) / 2

    policy = create_policy("auto")
    run(policy, offers, payoff, 2500)
    for country, year, best in (("DE", 1960, "de"), ("FR", 1960, "fr"), ("FR", 2008, "young")):
        context = {"country": country, "year": year, "user": "new"}
        assert favourite(policy, Offer(["de", "fr", "young"], context)) == best


def test_with_an_empty_context_the_best_arm_still_wins():
    policy = create_policy("auto")
    run(
        policy,
        lambda rng: Offer(["a", "b"], {"device": rng.choice(["phone", "desk"])}),
        lambda rng, _, arm: rng.normal(arm == "b"),
        600,
    )
    assert favourite(policy, Offer(["a", "b"])) == "b"


def test_a_new_arm_borrows_from_its_features_and_their_match_with_the_context():
    def item(rng, genre):
        return Arm(f"{genre}-{rng.integers(10**9)}", {"genre": genre, "price": rng.uniform(10, 50)})

    def offers(rng):
        return Offer([item(rng, "jazz"), item(rng, "rock")], {"taste": rng.choice(["jazz", "rock"])})

    policy = create_policy("auto")
    run(policy, offers, lambda rng, offer, arm: rng.normal(arm.startswith(offer.context["taste"])), 800)
    new = [Arm(genre, {"genre": genre, "price": 30}) for genre in ("jazz", "rock")]
    assert [favourite(policy, Offer(new, {"taste": taste})) for taste in ("jazz", "rock")] == ["jazz", "rock"]


@pytest.mark.parametrize("features", [None, {"kind": "offer"}], ids=["bare", "described"])
def test_a_late_arm_that_is_best_is_found(features):
    means, policy = {"a": 0, "b": 1, "late": 2}, create_policy("auto")
    for ids in (["a", "b"], means):
        offer = Offer([Arm(arm, features) for arm in ids])
        run(policy, offer, lambda rng, _, arm: rng.normal(means[arm]), 1500)
    assert favourite(policy, offer) == "late"


def test_ten_thousand_ids_are_learned_in_a_few_numbers_each():
    means = np.random.default_rng(0).normal(size=10_000)
    policy, offer = create_policy("auto"), Offer(list(map(str, range(10_000))))
    chosen = run(policy, offer, lambda rng, _, arm: rng.normal(means[int(arm)]), 3000)
    assert means[list(map(int, chosen[-300:]))].mean() > 1
    assert sum(array.nbytes for array in policy.snapshot().arrays.values()) < 1_000_000


def test_endless_distinct_values_fill_a_bounded_table_and_the_frequent_ones_stay():
    policy, rng, terms = create_policy("auto"), np.random.default_rng(0), []
    for step in range(1200):
        arm, context = "ab"[step % 2], {f"field-{field}": f"value-{step}" for field in range(20)}
        policy.update(Observation(Offer(["a", "b"], context), arm, rng.normal(2 * (arm == "b"))))
        if step % 50 == 0:
            terms.append(policy.describe().state["sparse_terms"])
    assert max(terms) <= SPARSE_TERMS
    assert [warning.code for warning in policy.describe().warnings] == ["capacity_exceeded"]
    assert favourite(policy, Offer(["a", "b"])) == "b"


def test_terms_are_the_same_in_every_process():
    script = (
        "from hbalgo import Observation, Offer, create_policy\n"
        "policy = create_policy('auto')\n"
        "policy.update(Observation(Offer(['a'], {'country': 'DE', 'basket': 5}), 'a', 1))\n"
        "print(policy.snapshot().arrays['design.columns.labels'].tolist())"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second and len(set(first.split())) > 4


def test_features_of_no_use_do_not_keep_a_few_arms_from_a_way_back():
    offer = Offer([Arm(name, {"price": price}) for name, price in (("a", 3), ("b", 1), ("c", 2))])

    def comes_back(seed):
        def payoffs(rng, time):
            return rng.normal([1, 0.5, 0 if time < 500 else 2], size=(20, 3))

        return shares_of(create_policy("auto"), offer, payoffs, 2000, seed)[2] > 0.8

    assert rate(comes_back, 10) >= 0.8


def test_early_luck_is_forgotten_once_an_id_is_played_often():
    policy, rng = create_policy("auto"), np.random.default_rng(0)
    offer = Offer([Arm(str(index), {"kind": "same"}) for index in range(30)])
    for step in range(1500):
        arm = rng.integers(30) if step < 300 else step % 2
        luck = 3 * (step < 300) * (1 if arm == 0 else -1 if arm == 1 else rng.normal() / 3)
        policy.update(Observation(offer, str(arm), luck + rng.normal()))
    estimates = policy.explain(offer, "0").estimates
    assert abs(estimates["0"][0] - estimates["1"][0]) < 0.3
