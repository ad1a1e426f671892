import math

import numpy as np
import pytest

from hbalgo import InvalidInput, Problem, create_policy
from hbalgo.allocation.period import equal_weights, traded
from tests.hbalgo.allocation.runs import market, names, odd_periods, teach, weights_of

ARMS = A, B, C, D, E = names(5)
MEANS = np.array([-0.004, -0.002, 0, 0.002, 0.006])
DEPOSIT = 0.04 / 252


@pytest.fixture(scope="module")
def allocate():
    """With a policy that prefers the later arms."""
    learned = teach(create_policy("portfolio"), market(MEANS, 500)).snapshot()

    def allocate(holdings=None, arms=ARMS, frozen=(), **mandate):
        policy = create_policy("portfolio", **mandate)
        policy.restore(learned)
        return policy.allocate(arms, holdings, np.random.default_rng(0), frozen)

    return allocate


def test_bounds_count_over_the_cap_and_groups_over_preference(allocate):
    weights = allocate(max_weight=0.1, bounds={E: [0, 1], A: [0.02, 0.05], "not offered": [0.5, 1]})
    assert (weights[A], weights[E] > 0.7) == (0.02, True)
    weights = allocate(groups=[{"arms": [D, E], "max": 0.3}, {"arms": [A, "not offered"], "min": 0.25}])
    assert (weights[D] + weights[E], weights[A]) == pytest.approx((0.3, 0.25), abs=1e-8)


def test_an_arm_pays_its_own_cost(allocate):
    assert allocate({A: 0.5, B: 0.5}, costs={E: 1})[E] < allocate({A: 0.5, B: 0.5})[E] - 0.2
    fresh = create_policy("portfolio", cost=1, costs={A: 0, B: 0})
    weights = weights_of(fresh, ARMS, {A: 0.4, C: 0.6})
    assert weights == pytest.approx([0.2, 0.2, 0.6, 0, 0])


@pytest.mark.parametrize(
    ("holdings", "mandate", "turnover"),
    [
        (equal_weights(ARMS), {}, 0.05),
        (equal_weights(ARMS), {"max_turnover": 0}, 0),
        ({A: 0.99, "gone": 0.01}, {}, 0.05),
        ({}, {}, 1),
        ({A: 0.8, "gone": 0.2}, {}, 0.4),
        ({A: 1}, {"max_weight": 0.7}, 0.6),
        ({A: 0.5, B: 0.5}, {"groups": [{"arms": [A, B], "max": 0.9}]}, 0.2),
    ],
)
def test_turnover_is_limited_and_yields_no_more_than_it_must(allocate, holdings, mandate, turnover):
    weights = allocate(holdings, **{"max_turnover": 0.05} | mandate)
    assert traded(holdings, weights) == pytest.approx(turnover, abs=1e-7)


def test_a_frozen_holding_stays_whatever_the_mandate_says(allocate):
    mandate = {"max_weight": 0.3, "groups": [{"arms": [A, D], "max": 0.2}], "bounds": {E: [0.1, 0.3]}}
    weights = allocate({A: 0.4, "halted": 0.1, B: 0.5}, frozen=[A, E, "halted"], **mandate)
    assert [weights[arm] for arm in (A, D, E, "halted")] == [0.4, 0, 0, 0.1]
    assert max(weights[B], weights[C]) <= 0.3
    assert allocate({A: 0.5, B: 0.5}, frozen=ARMS) == {A: 0.5, B: 0.5, C: 0, D: 0, E: 0}


def test_holdings_a_little_over_one_are_scaled(allocate):
    weights = allocate({A: 0.505, B: 0.505}, frozen=[A])
    assert weights[A] == pytest.approx(0.5) and math.fsum(weights.values()) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"bounds": {A: [0.5, 0.2]}}, "bounds.arm-0000: the least weight, 0.5, is above"),
        ({"bounds": {A: [0, 5]}}, "bounds.arm-0000: must be a fraction"),
        ({"bounds": {A: 0.1}}, "must be the least and the most"),
        ({"bounds": {A: [0.6, 1], B: [0.6, 1]}}, "bounds: the least weights add up to 1.2"),
        ({"bounds": {A: [0, 0.1]}, "max_weight": 0.2}, "bounds: the greatest weights add up to only 0.9"),
        ({"costs": {A: math.nan}}, "costs.arm-0000: must be a fraction"),
        ({"groups": [{"arms": [A], "most": 0.1}]}, r"groups\[0\]: must have `arms`"),
        ({"groups": [{"arms": "AB"}]}, r"groups\[0\].arms: must be a list"),
        ({"groups": [{"arms": [A, A]}]}, "an arm is repeated"),
        ({"groups": [{"arms": ARMS, "max": 0.5}]}, r"groups\[0\]: must have 0 to 0.5 of the weight"),
        ({"groups": [{"arms": [A], "min": 0.6}, {"arms": [B], "min": 0.6}]}, "groups: no weights"),
        ({"max_turnover": -1}, "max_turnover: must be at least 0"),
        ({"risk": "var"}, "risk: must be one of variance, cvar"),
        ({"frozen": ["typo"]}, "frozen: 'typo' is neither offered nor"),
        ({"frozen": [A, B], "max_weight": 0.3}, "frozen: with these holdings frozen, the greatest"),
    ],
)
def test_a_mandate_that_cannot_be_kept_names_its_cause(allocate, given, message):
    with pytest.raises(InvalidInput, match=message):
        allocate(**given)


def test_a_misspelt_arm_is_pointed_out():
    def warnings(arm):
        return create_policy("portfolio", Problem(arms=ARMS), bounds={arm: [0, 0.1]}).describe().warnings

    assert "'arm-1'" in warnings("arm-1")[0].message and not warnings(B)


@pytest.mark.parametrize("risk", ["variance", "cvar"])
@pytest.mark.parametrize(("largest", "risk_aversion"), [(0.05, 0), (0.05, 1e6), (1e30, 30)])
def test_no_allocation_breaks_its_mandate(risk, largest, risk_aversion):
    arms = names(7)
    groups = [{"arms": arms[:3], "min": 0.3, "max": 0.3}, {"arms": arms[2:5], "max": 0.35}]
    mandate = {"max_weight": 0.3, "bounds": {E: [0.02, 0.05]}, "groups": groups, "max_turnover": 0.05}
    policy = create_policy("portfolio", risk=risk, risk_aversion=risk_aversion, cost=0.001, **mandate)
    holdings = {}
    for seed, period in enumerate(odd_periods(70, seed=3, largest=largest)):
        policy.update(period)
        weights = weights_of(policy, arms, holdings, seed)
        assert weights.min() >= 0 and weights.max() <= 0.3 and 0.02 <= weights[4] <= 0.05
        assert abs(weights[:3].sum() - 0.3) < 1e-6 and weights[2:5].sum() < 0.35 + 1e-6
        chosen = dict(zip(arms, weights.tolist(), strict=True))
        assert abs(weights.sum() - 1) < 1e-12 and traded(holdings or chosen, chosen) < 0.05 + 1e-6
        holdings = chosen if seed % 10 else {}


def test_cvar_avoids_rare_crashes_that_variance_takes_for_calm():
    rng = np.random.default_rng(0)
    crashes = np.where(np.arange(400) % 25 == 7, -0.048, 0.002) + 0.001 * rng.normal(size=400)
    returns = np.column_stack([crashes, -np.roll(crashes, 11), *0.01 * rng.normal(size=(2, 400))])
    variance, cvar = (
        weights_of(teach(create_policy("portfolio", risk=risk, risk_aversion=300), returns), names(4))
        for risk in ("variance", "cvar")
    )
    assert cvar[0] < 0.15 < cvar[1] and cvar[0] < variance[0]


@pytest.mark.parametrize("shares", [0, 1, 5])
@pytest.mark.parametrize(
    "settings", [{"cost": 0.001}, {"risk_aversion": 300}, {"risk_aversion": 30, "risk": "cvar"}]
)
def test_cash_that_pays_nothing_gives_way_to_cash_that_pays(shares, settings):
    returns = np.column_stack([np.zeros(600), np.full(600, DEPOSIT), market(np.zeros(shares), 600)])
    # A bad print is a risk to the cautious, and must not mislead the others.
    returns[580, 1] *= 1 if "risk_aversion" in settings else 100
    arms = names(shares + 2)
    idle, paid, *_ = weights_of(teach(create_policy("portfolio", **settings), returns), arms)
    assert idle < 0.01 and paid > 1.5 / len(arms)


def test_a_late_twin_is_judged_by_the_periods_that_they_share():
    rng, shares = np.random.default_rng(0), market(np.zeros(4), 900)
    policy = teach(create_policy("portfolio"), shares[:600])
    cheaper = shares[600:, 0] + DEPOSIT + 0.0002 * rng.normal(size=300)
    weights = weights_of(teach(policy, np.column_stack([shares[600:], cheaper])), ARMS)
    assert weights[0] < 0.02 and weights[4] > 0.25


def test_twins_that_do_not_differ_share_alike():
    returns = np.column_stack([np.full((300, 2), DEPOSIT), market(np.zeros(3), 300)])
    first, second, *_ = weights_of(teach(create_policy("portfolio"), returns), ARMS)
    assert first == pytest.approx(second, abs=1e-4) and first > 0.1
