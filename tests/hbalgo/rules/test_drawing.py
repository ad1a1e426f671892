from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hbalgo import Arm, InvalidInput, Observation, Offer, Problem, create_policy
from hbalgo.rules import Governor, Rule, check_together, decide
from hbalgo.statistics import Evaluator
from hbalgo.statistics.targets import Ranking

BRANDED = [Arm(f"{brand}{number}", {"brand": brand}) for brand in "xyz" for number in range(3)]


def favouring(arms, name="auto"):
    """A policy that has learned that each of the arms costs more than the one before."""
    policy, rng = create_policy(name, Problem("minimize")), np.random.default_rng(0)
    for turn in range(100 * len(arms)):
        place = turn % len(arms)
        policy.update(Observation(Offer(arms), arms[place], rng.normal(2 + place, 0.3), 1 / len(arms)))
    return policy


def play(policy, offer, rules, decisions, count=1):
    governor, rng = Governor([Rule(**rule) for rule in rules]), np.random.default_rng(1)
    return [decide(policy, offer, count, rng, governor) for _ in range(decisions)]


def shares(rulings):
    counts = Counter(choice.arm for ruling in rulings for choice in ruling.choices)
    return Counter({arm: count / len(rulings) for arm, count in counts.items()})


def test_a_pinned_choice_is_certain_and_counts_towards_its_brand():
    offer = Offer(BRANDED, pins={2: "x1"}, excluded=["y0"])
    for ruling in play(create_policy("uniform"), offer, [{"feature": "brand", "per_decision": 1}], 30, 3):
        arms = [choice.arm for choice in ruling.choices]
        assert (arms[2], ruling.choices[2].probability, ruling.broke) == ("x1", 1, [])
        assert sorted(arm[0] for arm in arms) == ["x", "y", "z"] and "y0" not in arms
        assert ruling.choices[0].probability == pytest.approx(1 / 5)


@pytest.mark.parametrize("pins", [{0: "nobody"}, {3: "x0"}, {0: "x0", 1: "x0"}, {-1: "x0"}])
def test_a_pin_needs_an_offered_arm_and_a_slot_of_its_own(pins):
    with pytest.raises(InvalidInput, match="pins"):
        decide(create_policy("uniform"), Offer(BRANDED, pins=pins), 3, np.random.default_rng(0))


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.lists(st.sampled_from("pqrst"), max_size=2)),
        min_size=1,
        max_size=8,
    ),
    st.integers(1, 4),
    st.integers(1, 2),
)
def test_limits_on_a_decision_are_broken_only_if_no_choice_of_arms_keeps_them(features, count, most):
    arms = [Arm(str(place), {"brand": brand, "tags": tags}) for place, (brand, tags) in enumerate(features)]
    rules = [{"feature": "brand", "per_decision": most}, {"feature": "tags", "per_decision": 1}]

    def broken(places):
        brands = Counter(features[place][0] for place in places)
        tags = Counter(tag for place in places for tag in set(features[place][1]))
        return [0] * (max(brands.values()) > most) + [1] * (max(tags.values(), default=0) > 1)

    can = any(not broken(places) for places in combinations(range(len(arms)), min(count, len(arms))))
    for ruling in play(create_policy("uniform"), Offer(arms), rules, 5, count):
        assert ruling.broke == broken([int(choice.arm) for choice in ruling.choices])
        assert bool(ruling.broke) != can


@pytest.mark.parametrize("name", ["auto", "uniform", "opttinf"])
def test_shares_hold_under_any_policy(name):
    rules = [{"arm": "a", "max_share": 0.2}, {"arm": "b", "max_share": 0.15}, {"arm": "d", "min_share": 0.35}]
    rulings = play(favouring(list("abcd"), name), Offer(list("abcd")), rules, 1200)
    found = shares(rulings)
    assert found["a"] < 0.22 and found["b"] < 0.17 and found["d"] > 0.33
    if name == "auto":
        assert (found["a"], found["b"], found["c"]) == pytest.approx((0.2, 0.15, 0.3), abs=0.03)


def test_with_slots_a_share_is_of_decisions_and_a_capped_arm_keeps_its_place():
    rules = [{"arm": "a", "max_share": 0.3}, {"arm": "e", "min_share": 0.6}, {"arm": "f", "min_share": 0.7}]
    rulings = play(favouring(list("abcdef")), Offer(list("abcdef")), rules, 1000, 3)
    found = shares(rulings)
    assert (found["a"], found["e"], found["f"]) == pytest.approx((0.3, 0.6, 0.7), abs=0.02)
    assert sum(ruling.choices[0].arm == "a" for ruling in rulings) > 270


def test_a_floor_is_met_though_a_better_arm_would_use_up_its_brand():
    rules = [{"feature": "brand", "per_decision": 1}, {"arm": "x2", "min_share": 0.8}]
    rulings = play(create_policy("uniform"), Offer(BRANDED), rules, 500, 3)
    assert shares(rulings)["x2"] > 0.78


def test_a_cap_leaves_an_arm_alone_where_it_is_wanted_less_often():
    policy, governor = favouring(list("abc")), Governor([Rule(arm="b", max_share=0.4)])
    rng, offers = np.random.default_rng(0), [Offer(list("abc"))] * 3 + [Offer(list("bc"))]
    rulings = [decide(policy, offer, 1, rng, governor) for offer in offers * 400]
    assert shares(rulings[803::4])["b"] > 0.9


def test_an_offer_that_cannot_meet_a_share_is_still_answered():
    rules = [{"feature": "brand", "value": "x", "max_share": 0.5}, {"arm": "x2", "min_share": 0.1}]
    (ruling,) = play(create_policy("uniform"), Offer(BRANDED[:3], excluded=["x2"]), rules, 1)
    assert ruling.broke == [0, 1]


def test_the_logged_probabilities_are_those_drawn_from():
    rules = [Rule(arm="a", max_share=0.4), Rule(arm="c", min_share=0.5)]
    policy, offer, rng = create_policy("uniform"), Offer(list("abcd")), np.random.default_rng(0)
    drawn = Counter(tuple(decide(policy, offer, 2, rng, Governor(rules)).choices) for _ in range(2500))
    for choices, times in drawn.items():
        chance = choices[0].probability * choices[1].probability
        assert abs(times - 2500 * chance) < 4 * (2500 * chance) ** 0.5 + 1


def test_evaluation_values_a_target_under_the_same_rules():
    rules, rng = [Rule(feature="brand", per_decision=1)], np.random.default_rng(0)
    worth = dict(zip((arm.id for arm in BRANDED), [9.0, 8, 7, 4, 2, 0, 3, 1, 0], strict=True))
    # The first slot is drawn mostly from one brand, which it then closes.
    offer = Offer(
        [*BRANDED[:4], BRANDED[6], "plain"],
        scores={arm: worth[arm] for arm in ("x0", "x1", "y0", "z0")},
        pins={1: "plain"},
    )
    evaluator, governor = Evaluator(Ranking(), rules=rules), Governor(rules)
    for number in range(2000):
        ruling = decide(create_policy("uniform"), offer, 3, rng, governor)
        for slot, choice in enumerate(ruling.choices):
            seen = Observation(offer, choice.arm, worth.get(choice.arm, 1.0), choice.probability, slot)
            evaluator.add(seen, decision=str(number), survival=ruling.survival)
    for estimate in evaluator.result().estimates:
        assert estimate.value == pytest.approx(9 + 1 + 4, rel=0.1 if estimate.estimator == "ips" else 0.01)


@pytest.mark.parametrize(
    "rules",
    [
        [{"arm": "a", "min_share": 0.5, "max_share": 0.4}],
        [{"arm": "a", "min_share": 0.5}, {"arm": "a", "max_share": 0.4}],
        [{"arm": "a", "min_share": 0.6}, {"arm": "b", "min_share": 0.6}],
        [{"arm": "a", "max_share": 0.4}, {"arm": "b", "max_share": 0.4}],
        [{"metric": "m", "budget": 1, "period": "day"}, {"metric": "m", "budget": 2, "period": "day"}],
        [{"metric": "m", "budget": 1}],
    ],
)
def test_rules_that_cannot_stand_are_refused(rules):
    with pytest.raises(InvalidInput):
        check_together([Rule(**rule) for rule in rules], ["a", "b"])


@pytest.mark.parametrize(
    ("period", "start", "end"),
    [
        ("hour", "2024-02-29T13", "2024-02-29T14"),
        ("day", "2024-02-29", "2024-03-01"),
        ("week", "2024-02-26", "2024-03-04"),
        ("month", "2024-02-01", "2024-03-01"),
    ],
)
def test_periods_follow_utc(period, start, end):
    now, *bounds = (np.datetime64(each, "s").astype(float) for each in ("2024-02-29T13:59:59", start, end))
    assert Rule(per_unit=1, period=period).period_at(now + 0.9) == tuple(bounds)
