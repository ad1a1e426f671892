import math

import numpy as np
import pytest

from hbalgo import Arm, InvalidInput, Observation, Offer, Problem, choose, create_policy, decision_rng

AB = Offer(["a", "b"])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Offer([]), "empty"),
        (lambda: Offer(["a", "a"]), "'a' is repeated"),
        (lambda: Offer([Arm("a", [1]), Arm("b", [1, 2])]), "lengths 1 and 2"),
        (lambda: Offer([Arm("a", [math.nan])]), "finite"),
        (lambda: Offer(np.full((1, 1), 2e15)), "at most 1e\\+15"),
        (lambda: Offer(["a"], {"basket": math.inf}), "context: feature 'basket'"),
        (lambda: Offer(["a"], {"taste": [1, math.nan]}), "'taste' must hold finite numbers"),
        (lambda: Offer(["a"], {"taste": [0.5] * 1025}), "1,025 numbers; a list takes at most 1,024"),
        (lambda: Offer([Arm("a", {"tags": ["x"] * 257})]), "arm 'a': feature 'tags' has 257 strings"),
        (lambda: Offer(["a"], {"seen": ["x", 1]}), "only numbers or only strings"),
        (lambda: Offer(["a"], {"seen": np.ones((2, 2))}), "only numbers or only strings"),
        (lambda: Offer(["a"], {"seen": None}), "'seen' must be a string"),
        (lambda: Observation(AB, "a", 1, decided_at=math.nan), "decided_at"),
        (lambda: Observation(AB, "c", 1), "not among the offered"),
        (lambda: Observation(AB, "a", math.nan), "payoff"),
        (lambda: Observation(AB, "a", 1, 0), "probability"),
        (lambda: Problem("maximise"), "goal"),
        (lambda: Problem(dimension=513), "dimension"),
        (lambda: create_policy("ucb"), "'ucb' is unknown"),
        (lambda: create_policy("ape", scale=1), "moment_order: required"),
        (lambda: create_policy("uniform", ridge=1), "ridge: uniform has no such"),
        (lambda: create_policy("adatinf", horizon=2.5), "whole number"),
        (lambda: choose(create_policy("uniform"), AB, 0, np.random.default_rng(0)), "count"),
        (lambda: Offer(), "empty"),
        (lambda: Offer(["a"], scores=[1.0]), "scores: must map"),
        (lambda: Offer(["a"], scores={"b": 1}), "scores: 'b' is not among"),
        (lambda: Offer(scores={"a": math.nan}), "scores: 'a' must have a finite number"),
        (lambda: Offer(scores={"a": 10**400}), "scores: 'a' must have a finite number"),
        (lambda: Offer(scores={"a": "1"}), "scores: 'a' must have a finite number"),
        (lambda: Offer(scores={"a": True}), "scores: 'a' must have a finite number"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(InvalidInput, match=cause):
        make()


def test_an_offer_does_not_follow_the_array_it_was_made_from():
    vectors = np.ones((2, 2))
    offer = Offer(vectors)
    vectors[0] = 5
    assert offer.arms.vectors.tolist() == [[1, 1], [1, 1]]


def test_a_decision_s_generator_depends_on_the_seed_and_the_id():
    draws = [decision_rng(seed, name).random() for seed, name in [(1, "x"), (1, "x"), (2, "x"), (1, "y")]]
    assert draws[0] == draws[1] and len(set(draws)) == 3


def test_scores_alone_are_an_offer_and_reach_later_slots():
    scores = {"a": 1, "b": np.float32(0.5), "c": -2.0}
    offer = Offer(None, {"country": "DE"}, scores=scores)
    scores["a"] = 9
    assert offer.arms.ids == ("a", "b", "c") and offer.scores == {"a": 1, "b": 0.5, "c": -2}
    rest = offer.without(1)
    assert (rest.arms.ids, rest.context, rest.scores) == (("a", "c"), {"country": "DE"}, {"a": 1, "c": -2})
    assert AB.scores == {}


def test_a_count_above_the_number_of_arms_returns_them_all():
    choices = choose(create_policy("uniform"), AB, 3, np.random.default_rng(0))
    assert sorted(choice.arm for choice in choices) == ["a", "b"]
