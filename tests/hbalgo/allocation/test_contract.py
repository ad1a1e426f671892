"""What the service relies on when it logs allocations and replays them."""

import json
import math

import numpy as np
import pytest

from hbalgo import (
    ALLOCATING_POLICIES,
    POLICIES,
    InvalidInput,
    Problem,
    Snapshot,
    UnknownSnapshotFormat,
    create_policy,
)
from hbalgo.allocation import MAX_ARMS, AllocationSummary, Period
from hbalgo.allocation.arm_table import MAX_REMEMBERED
from hbalgo.allocation.period import equal_weights
from tests.hbalgo.allocation.runs import market, names, odd_periods, stored, teach, weights_of

HALVES = {"a": 0.5, "b": 0.5}


def test_it_has_a_registry_of_its_own():
    assert "portfolio" not in POLICIES
    assert isinstance(create_policy("portfolio"), ALLOCATING_POLICIES["portfolio"])


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_weight": 0.2, "cost": 0.001}, {"risk_aversion": 0, "cost": 1}, {"risk_aversion": 1e6}],
)
@pytest.mark.parametrize("largest", [0.05, 1e30])
def test_weights_are_valid_and_depend_on_no_order(settings, largest):
    policy, arms = create_policy("portfolio", **settings), names(10)[3:]
    for seed, period in enumerate(odd_periods(80, seed=1, largest=largest)):
        policy.update(period)
        before = stored(policy)
        weights = policy.allocate(arms, period.holdings, np.random.default_rng(seed))
        backwards = dict(reversed(period.holdings.items()))
        assert policy.allocate(arms[::-1], backwards, np.random.default_rng(seed)) == weights
        assert list(weights) == arms and abs(math.fsum(weights.values()) - 1) < 1e-12
        assert all(0 <= weight <= policy.settings.max_weight for weight in weights.values())
        json.dumps(policy.describe().state, allow_nan=False)
        assert stored(policy) == before


@pytest.mark.parametrize("totals", [False, True])
@pytest.mark.parametrize("size", [0, 1e-320, 1e30])
@pytest.mark.parametrize("steady", [False, True])
def test_extreme_payoffs_for_long_stay_finite(totals, size, steady):
    policy, rng = create_policy("portfolio", cost=0.001), np.random.default_rng(0)
    for _ in range(600):
        a, b = (size, -size) if steady else size * rng.uniform(-1, 1, 2)
        policy.update(Period(HALVES, payoff=a) if totals else Period(HALVES, payoffs={"a": a, "b": b}))
    assert all(np.isfinite(array).all() for array in policy.snapshot().arrays.values())
    assert weights_of(policy, ["a", "b", "c"]).sum() == pytest.approx(1, abs=1e-12)
    json.dumps(policy.describe().state, allow_nan=False)


@pytest.mark.parametrize("make", [lambda: create_policy("portfolio"), lambda: AllocationSummary(0.001)])
def test_a_restored_copy_continues_bit_for_bit_whatever_the_order_of_arms(make):
    whole, resumed = make(), make()
    for period in odd_periods(150, seed=2):
        snapshot, resumed = resumed.snapshot(), make()
        resumed.restore(snapshot)
        for array in snapshot.arrays.values():
            array[...] = 0
        whole.update(period)
        parts = (period.weights, period.holdings, period.payoffs)
        resumed.update(Period(*(part and dict(reversed(part.items())) for part in parts), period.payoff))
        assert stored(resumed) == stored(whole)
    with pytest.raises(UnknownSnapshotFormat):
        resumed.restore(Snapshot(2, {}))


@pytest.mark.slow
def test_memory_is_bounded_and_keeps_the_arms_still_offered():
    policy, arms = create_policy("portfolio"), names(4 * MAX_ARMS)
    for start in range(1, 3 * MAX_ARMS, MAX_ARMS):
        offered = [arms[0], *arms[start : start + MAX_ARMS - 1]]
        teach(policy, market(np.zeros(MAX_ARMS), 1, seed=start), offered)
    known = policy.describe().state["from_returns"]
    assert len(known) == MAX_REMEMBERED and set(offered) <= set(known)
    assert known[arms[0]]["periods"] == pytest.approx(3, abs=0.01)
    assert (
        max(max(array.shape, default=0) for array in policy.snapshot().arrays.values() if array.ndim > 1)
        == MAX_REMEMBERED
    )
    assert abs(weights_of(policy, offered).sum() - 1) < 1e-12


@pytest.mark.parametrize("count", [1, 3, 7, 49])
def test_a_cap_that_is_just_met_gives_equal_weights(count):
    policy = create_policy("portfolio", max_weight=1 / count)
    assert weights_of(policy, names(count)).tolist() == [1 / count] * count


@pytest.mark.parametrize(
    ("arms", "holdings", "message"),
    [
        (names(3), {}, "max_weight: 3 arms at 0.2 each add up to only 0.6,"),
        (names(5), {"x": -0.1}, "holdings: the weight of 'x' is negative"),
        (names(5), {"x": math.nan}, "holdings: the weight of 'x' must be a number"),
        (names(5), {"x": "1"}, "holdings: the weight of 'x' must be a number"),
        (names(5), {"x": 0.6, "y": 0.42}, "holdings: they add up to 1.02"),
        (names(MAX_ARMS + 1), {}, "arms: an allocation takes 1 to 1,000 arms"),
        ([], {}, "arms: the list is empty"),
        (["a"] * 5, {}, "arms: the id 'a' is repeated"),
    ],
)
def test_a_bad_request_names_its_cause(arms, holdings, message):
    with pytest.raises(InvalidInput, match=message):
        weights_of(create_policy("portfolio", max_weight=0.2), arms, holdings)


def test_an_impossible_cap_is_refused_at_creation():
    with pytest.raises(InvalidInput, match="max_weight: 3 arms"):
        create_policy("portfolio", Problem(arms=names(3)), max_weight=0.2)


def test_holdings_may_pass_one_by_rounding():
    weights = weights_of(create_policy("portfolio", cost=1), ["a", "b"], {"a": 0.3, "b": 0.7000009})
    assert weights == pytest.approx([0.3, 0.7], abs=1e-6) and abs(weights.sum() - 1) < 1e-12


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "payoffs: give each arm's return"),
        ({"payoffs": {}}, "payoffs: it is empty"),
        ({"payoffs": {"a": 0}, "payoff": 0}, "not both"),
        ({"payoffs": {"c": 0}}, "payoffs: 'c' is not among the arms"),
        ({"payoffs": {"a": math.nan}}, "payoffs: the return of 'a' must be a finite number"),
        ({"payoffs": {"a": None}}, "payoffs: the return of 'a' must be a finite number"),
        ({"payoff": 1e31}, "payoff: must be a finite number"),
        ({"payoff": 0, "weights": {"a": 0.5}}, "weights: they add up to 0.5"),
        ({"payoff": 0, "holdings": {"a": -1}}, "holdings: the weight of 'a' is negative"),
    ],
)
def test_a_bad_period_names_its_cause(given, message):
    with pytest.raises(InvalidInput, match=message):
        Period(**{"weights": HALVES} | given)


def test_a_period_knows_its_total_and_turnover():
    period = Period({"a": 0.25, "b": 0.75}, {"a": 0.5, "gone": 0.4}, {"a": 0.04})
    assert (period.total, period.turnover) == pytest.approx((0.01, 0.25 + 0.75 + 0.4))


def codes(policy):
    return [warning.code for warning in policy.describe().warnings]


def test_prices_and_percentages_are_noticed_and_a_bad_print_is_not():
    returns = market(np.zeros(4), 30)
    prices = 50 * np.cumprod(1 + returns, axis=0)
    misprinted, one_column = returns.copy(), returns.copy()
    misprinted[0, 0], one_column[:, 2] = 5, prices[:, 2]
    for table, expected in [
        (misprinted, []),
        (prices, ["returns_look_like_prices"]),
        (1 + returns, ["returns_look_like_prices"]),
        (100 * returns, ["returns_look_like_percentages"]),
    ]:
        assert codes(teach(create_policy("portfolio"), table)) == expected
    policy = teach(create_policy("portfolio"), one_column)
    assert "The returns of 'arm-0002' are large" in policy.describe().warnings[0].message
    assert codes(teach(policy, market(np.zeros(4), 200))) == []


def test_totals_in_percent_are_noticed():
    policy = create_policy("portfolio")
    for total in 100 * market(np.zeros(1), 30)[:, 0]:
        policy.update(Period(equal_weights(names(3)), payoff=total))
    assert codes(policy) == ["returns_look_like_percentages"]
