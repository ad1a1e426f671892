import json
from dataclasses import asdict

import numpy as np
import pytest

from hbalgo import InvalidInput, Snapshot, create_policy
from hbalgo.allocation import AllocationSummary, Costs, Period, backtest
from hbalgo.allocation.period import equal_weights
from tests.hbalgo.allocation.runs import market, names, odd_periods

HALVES = {"a": 0.5, "b": 0.5}
NAN = np.nan


def summary_of(periods, cost=0.0, **options):
    summary = AllocationSummary(cost, **options)
    for period in periods:
        summary.update(period)
    return summary


def played(returns, allocate=lambda row, arms, holdings: equal_weights(arms), **options):
    periods = {}
    return backtest(names(len(returns[0])), returns, allocate, periods.__setitem__, **options), periods


def last_arm(row, arms, holdings):
    return {arms[-1]: 1}


def test_results_worked_by_hand():
    all_a = {"a": 1, "b": 0}
    periods = [Period(all_a, {}, {"a": 0.1, "b": -0.1}), Period(HALVES, all_a, {"a": -0.2, "b": 0})]
    summary = summary_of(periods, cost=0.01)
    results = summary.results()
    assert (results.periods, results.mean, results.turnover) == pytest.approx((2, -0.01, 1))
    assert (results.volatility, results.max_drawdown) == pytest.approx((0.2 / 2**0.5, 0.11))
    # Equal weights made -0.01 and then, trading 0.1 back from their drift, -0.101.
    assert results.versus_equal_weights.difference == pytest.approx((0.1 - 0.009) / 2)
    assert results.versus_equal_weights.interval is None
    assert dict(summary.growth()) == pytest.approx({0: 1, 1: 1.09, 2: 1.09 * 0.89})
    assert summary.latest_weights == HALVES


@pytest.mark.parametrize(("periods", "within"), [(200, 1e-9), (9000, 0.002)])
def test_equal_weights_and_the_worst_periods_have_their_figures(periods, within):
    returns = market(np.zeros(2), periods)
    results = summary_of(
        Period({"a": 1, "b": 0}, {}, {"a": a, "b": b}) for a, b in returns.tolist()
    ).results()
    for figures, series in ((results, returns[:, 0]), (results.equal_weights, returns.mean(axis=1))):
        assert figures.cvar == pytest.approx(np.sort(series)[: periods // 20].mean(), rel=within)
        assert (figures.mean, figures.volatility) == pytest.approx((series.mean(), series.std(ddof=1)))


def test_a_period_pays_its_own_costs_and_history_is_no_period():
    periods = [
        Period({}, payoffs={"a": -0.5}),
        Period(HALVES, {}, {"a": 0}, costs=Costs(0.002, {"a": 0.004})),
    ]
    results = summary_of(periods, cost=0.5).results()
    assert (results.periods, results.mean, results.max_drawdown) == pytest.approx((1, -0.003, 0.003))


@pytest.mark.parametrize(
    ("weights", "frozen"), [({"a": 0.8, "halted": 0.2}, ["halted"]), ({"a": 1}, [])], ids=["frozen", "gone"]
)
def test_a_holding_that_is_lost_counts_for_equal_weights_too(weights, frozen):
    period = Period(weights, {"a": 0.8, "halted": 0.2}, {"a": 0, "halted": -1}, frozen=frozen)
    results = summary_of([period]).results()
    assert (results.max_drawdown, results.equal_weights.max_drawdown) == pytest.approx((0.2, 0.2))


@pytest.mark.parametrize("saturates", [False, True])
def test_the_comparison_is_withheld_where_returns_fall_with_weight(saturates):
    policy, summary, rng = create_policy("portfolio"), AllocationSummary(0), np.random.default_rng(0)
    arms, worth = names(4), np.array([0.02, 0.04, 0.08, 0.12])
    for _ in range(200):
        weights = policy.allocate(arms, {}, rng)
        returns = worth / (1 + 4 * saturates * np.array(list(weights.values()))) + 0.01 * rng.normal(size=4)
        period = Period(weights, {}, dict(zip(arms, returns, strict=True)))
        policy.update(period)
        summary.update(period)
    results = summary.results()
    assert [results.versus_equal_weights is None, results.equal_weights is None] == [saturates] * 2
    assert [warning.code for warning in summary.warnings()] == ["returns_fall_with_weight"] * saturates


@pytest.mark.parametrize(
    ("make", "gained"),
    [
        (lambda: create_policy("portfolio", risk="cvar"), ("recent_",)),
        (lambda: AllocationSummary(0), ("equal_logs", "equal_track", "times", "saturation", "track_worst")),
    ],
)
def test_a_snapshot_of_the_first_revision_carries_on(make, gained):
    before, after = make(), make()
    for period in odd_periods(30, seed=0):
        before.update(period)
    arrays = before.snapshot().arrays
    after.restore(Snapshot(1, {key: array for key, array in arrays.items() if not key.startswith(gained)}))
    for period in odd_periods(60, seed=1):
        before.update(period)
        after.update(period)
    if isinstance(after, AllocationSummary):
        assert after.growth() == before.growth()
        assert 0 < after.results().equal_weights.periods < before.results().equal_weights.periods
    else:
        assert after.describe() == before.describe()
        assert sum(after.allocate(names(9), {}, np.random.default_rng(0)).values()) == pytest.approx(1)


def test_what_cannot_be_known_is_none():
    assert set(asdict(summary_of([]).results()).values()) == {0, None}
    results = summary_of([Period(HALVES, HALVES, payoff=0.01)] * 30).results()
    assert (results.mean, results.max_drawdown, results.versus_equal_weights) == (0.01, 0, None)


def test_cost_adds_to_a_payoff_that_is_minimized():
    results = summary_of(
        [Period({"a": 1, "b": 0}, {}, {"a": 0.1, "b": 0.3})], 0.01, goal="minimize"
    ).results()
    assert (results.mean, results.versus_equal_weights.difference) == pytest.approx((0.11, -0.1))


def test_reporting_only_the_held_arm_wins_nothing():
    results = summary_of([Period({"a": 1, "b": 0}, {}, {"a": 0.01})] * 30, cost=0.001).results()
    assert results.versus_equal_weights.difference == 0


def test_the_summary_stays_finite_and_small():
    summary = summary_of(odd_periods(1203, seed=0), cost=0.001)
    json.dumps([asdict(summary.results()), summary.growth()], allow_nan=False)
    periods = [period for period, _ in summary.growth()]
    assert periods == [*range(0, 1203, 4), 1203] and summary.results().max_drawdown == 1


@pytest.mark.slow
def test_a_watched_interval_seldom_excludes_the_truth():
    def excludes_zero(means, seed):
        summary = AllocationSummary(0)
        for a, b in market(means, 300, seed).tolist():
            summary.update(Period({"a": 1.0, "b": 0.0}, {}, {"a": a, "b": b}))
            low, high = summary.results().versus_equal_weights.interval or (0, 0)
            if not low <= 0 <= high:
                return True
        return False

    assert sum(excludes_zero(np.zeros(2), seed) for seed in range(100)) <= 5
    assert all(excludes_zero(np.array([0.005, 0]), seed) for seed in range(10))


def test_a_backtest_agrees_with_plain_arithmetic_and_with_the_summary():
    returns = market(np.array([0, 0, 0.004]), 504)
    result, periods = played(returns, last_arm, cost=0.001)
    mean = returns.mean(axis=1)
    trades = np.append(1, (np.abs(returns - mean[:, None]).mean(axis=1) / (1 + mean))[:-1])
    net = mean - 0.001 * trades
    wealth = np.cumprod(1 + net)
    equal = result.equal_weights
    assert equal.wealth == pytest.approx(wealth)
    assert (equal.growth, equal.turnover) == pytest.approx((wealth[-1] ** 0.5 - 1, trades.sum() / 2))
    assert equal.volatility == pytest.approx(net.std(ddof=1) * 252**0.5)
    assert equal.max_drawdown == pytest.approx(1 - (wealth / np.maximum.accumulate(wealth.clip(1))).min())
    assert result.buy_and_hold.wealth[-1] == pytest.approx(
        0.999 * np.prod(1 + returns, axis=0).mean(), rel=1e-4
    )
    assert (result.buy_and_hold.turnover, result.policy.turnover) == pytest.approx((0.5, 0.5))
    assert result.versus_equal_weights.verdict == "better"
    results = summary_of(periods.values(), cost=0.001).results()
    assert results.versus_equal_weights.difference == pytest.approx(results.mean - net.mean())


def test_verdicts():
    def verdict(means, periods, **options):
        return played(market(np.array(means), periods), **options)[0].versus_equal_weights.verdict

    assert verdict([0.005, 0], 300, allocate=last_arm) == "worse"
    assert verdict([0, 0], 300, allocate=last_arm) == verdict([0.005, 0], 300) == "within_chance"
    assert verdict([0.5, 0], 19, allocate=last_arm) == "too_few_periods"


def test_arms_are_offered_from_their_first_return_to_their_last():
    a, b, c = names(3)
    result, periods = played([[0.5, -0.5, NAN], [NAN, 0.1, 0.1], [NAN, NAN, NAN], [0, 0, 0], [0, NAN, 0]])
    assert {row: list(p.weights) for row, p in periods.items()} == {
        0: [a, b],
        1: [a, b, c],
        3: [a, b, c],
        4: [a, c],
    }
    assert periods[1].holdings == {a: 0.75, b: 0.25} and periods[1].payoffs == {b: 0.1, c: 0.1}
    assert result.periods == 4 and result.buy_and_hold.wealth == pytest.approx([1, 1.05, 1.05, 1.05])


def test_buy_and_hold_buys_an_arm_when_it_comes():
    result, _ = played([[0, NAN], [0, 0.1], [0, 0.1]], costs={"arm-0001": 0.02})
    assert result.buy_and_hold.wealth == pytest.approx([1, 1.04, 1.04 * (1 + 0.1 * 0.55 / 1.05)])


def test_a_total_loss_is_reported_as_one():
    result, _ = played([[0.1, -1], [0.1, 0.1], [1e30, -1e30]], last_arm)
    json.dumps(asdict(result), allow_nan=False)
    assert (result.policy.growth, result.policy.max_drawdown) == pytest.approx((-1, 1))


@pytest.mark.parametrize(
    ("returns", "options", "message"),
    [
        ([[NAN, NAN]], {}, "the table has no numbers"),
        ([[0, 0], [0, np.inf]], {}, "'arm-0001' in period 2"),
        ([[0, 0], [0]], {}, "rows of 2 numbers"),
        ([[0, 0]], {"cost": -1}, "cost: must be 0 to 1"),
        ([[0, 0]], {"periods_per_year": 0}, "periods_per_year: must be above 0"),
        ([[0, 0]], {"allocate": lambda *_: {"arm-0000": 0.5}}, r"weights: they add up to 0.5.*\(period 1\)"),
    ],
)
def test_a_bad_backtest_names_its_cause(returns, options, message):
    with pytest.raises(InvalidInput, match=message):
        played(returns, **options)
