import numpy as np
import pytest

from hbalgo import Problem, create_policy
from hbalgo.allocation import Period
from hbalgo.allocation.period import equal_weights
from hbalgo.allocation.returns import ReturnsModel
from tests.hbalgo.allocation.runs import market, names, play, teach, weights_of

MEANS = np.array([-0.004, -0.002, 0, 0.002, 0.006])
ARMS = names(5)


def portfolio(goal="maximize", **settings):
    return create_policy("portfolio", Problem(goal), **settings)


@pytest.mark.slow
def test_it_starts_at_equal_weights_and_noise_keeps_it_near_them():
    assert weights_of(portfolio(), ARMS) == pytest.approx(0.2)
    runs = [play(portfolio(cost=0.001), market(np.zeros(10), 500, seed, noise=0.01)) for seed in range(4)]
    assert np.mean([np.abs(weights - 0.1).mean() for weights, _ in runs]) < 0.02
    assert np.mean([252 * turnover[1:].mean() for _, turnover in runs]) < 4


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_better_arms_fill_up_to_the_cap(goal, sign):
    policy = teach(portfolio(goal, max_weight=0.4), sign * market(MEANS, 600))
    assert weights_of(policy, ARMS) == pytest.approx([0, 0, 0.2, 0.4, 0.4], abs=0.03)
    assert policy.describe().state["from_returns"][ARMS[4]]["gap"] == pytest.approx(sign * 0.0056, abs=0.001)


def test_covariances_are_recovered_and_stay_positive_despite_gaps():
    rng = np.random.default_rng(0)
    loadings = 0.01 * np.array([[1, 0], [1.5, 0], [0.5, 0], [1, 1], [1, 1]])
    returns = rng.normal(size=(1500, 2)) @ loadings.T + 0.005 * rng.normal(size=(1500, 5))
    whole, gapped = ReturnsModel(), ReturnsModel()
    for row in returns.tolist():
        whole.update(dict(zip(ARMS, row, strict=True)))
        gapped.update({ARMS[index]: row[index] for index in rng.choice(5, 2, replace=False)})
    truth = loadings @ loadings.T + 0.005**2 * np.eye(5)
    assert whole.estimates(ARMS).covariance == pytest.approx(truth, rel=0.2)
    assert np.linalg.eigvalsh(gapped.estimates([*ARMS, "new"]).covariance).min() > 0


def test_risk_aversion_buys_calm_arms():
    returns = market(np.zeros(5), 600) * [0.3, 1, 1, 2, 2]
    bold, careful = (weights_of(teach(portfolio(risk_aversion=g), returns), ARMS) for g in (1, 30))
    assert careful.argmax() == 0 and (returns @ careful).std() < 0.7 * (returns @ bold).std()


def test_cost_lowers_turnover():
    free, cheap, dear = (
        play(portfolio(cost=c), market(np.zeros(5), 200))[1][1:].sum() for c in (0, 0.001, 0.05)
    )
    assert free > 1.3 * cheap and cheap > 5 * dear


def test_what_must_be_traded_is_traded_at_any_cost():
    holdings = {ARMS[0]: 0.6, ARMS[1]: 0.1, "gone": 0.2}
    weights = weights_of(portfolio(cost=1, max_weight=0.4), ARMS, holdings)
    assert weights == pytest.approx([0.4, 0.15, 0.15, 0.15, 0.15])


@pytest.mark.parametrize("at", [0, 30, 150, 400])
@pytest.mark.parametrize("factor", [100, 1e30])
def test_one_bad_print_hardly_moves_the_weights(at, factor):
    returns, holdings = market(MEANS / 3, at + 20, seed=3), equal_weights(ARMS)
    before = teach(portfolio(cost=0.001), returns[:at], ARMS).snapshot()

    def path(table):
        policy = portfolio(cost=0.001)
        policy.restore(before)
        return np.array([weights_of(teach(policy, row[None]), ARMS, holdings) for row in table[at:]])

    clean = path(returns)
    for arm in range(5):
        misprinted = returns.copy()
        misprinted[at, arm] *= factor
        assert np.abs(path(misprinted) - clean).max() < 0.05


def test_a_new_arm_is_neither_ignored_nor_rushed_into():
    policy, arms = teach(portfolio(cost=0.001), market(MEANS, 400)), [*ARMS, "new"]
    assert 0.08 < weights_of(policy, arms, {ARMS[4]: 1})[-1] < 1 / 6
    teach(policy, market(np.append(MEANS, 0.05), 3, seed=1), arms)
    assert weights_of(policy, arms)[-1] < 0.25
    teach(policy, market(np.append(MEANS, 0.012), 300, seed=2), arms)
    assert weights_of(policy, arms)[-1] > 0.8


def test_an_arm_that_joins_in_a_boom_is_not_credited_with_it():
    policy = teach(portfolio(), market(np.zeros(4), 300))
    teach(policy, market(np.full(5, 0.01), 300, seed=1))
    assert weights_of(policy, ARMS) == pytest.approx(0.2, abs=0.08)


def test_it_learns_through_gaps():
    policy, rng = portfolio(), np.random.default_rng(0)
    for row in market(MEANS, 800):
        known = rng.choice(5, rng.integers(1, 5), replace=False)
        policy.update(Period(equal_weights(ARMS), payoffs={ARMS[index]: row[index] for index in known}))
    assert weights_of(policy, ARMS)[4] > 0.8


@pytest.mark.parametrize("totals", [False, True])
def test_rare_sales_are_not_clipped_away(totals):
    rng = np.random.default_rng(0)
    sales = (rng.random((900, 3)) < [0.02, 0.02, 0.2]) * rng.lognormal(-3, 1, (900, 3))
    assert play(portfolio(), sales, totals)[0][-200:, 2].mean() > 0.7


@pytest.mark.parametrize(("goal", "best"), [("maximize", 4), ("minimize", 0)])
def test_totals_alone_find_the_best_arm_without_churning(goal, best):
    weights, turnover = play(portfolio(goal, cost=0.001), market(2 * MEANS, 600), totals=True)
    assert weights[300:, best].mean() > 0.7 and turnover[300:].mean() < 0.1


def test_totals_under_a_cap_tell_the_arms_apart_despite_bad_prints_and_a_drifting_baseline():
    returns = market(2 * MEANS, 700) + np.linspace(0, 0.03, 700)[:, None]
    returns[[0, 200]] = 1e20
    weights, _ = play(portfolio(max_weight=0.5), returns, totals=True)
    assert weights.max() <= 0.5 and weights[400:, 3:].mean() > 0.4


@pytest.mark.slow
def test_totals_notice_that_the_best_arm_has_changed():
    returns = np.vstack([market(2 * MEANS, 500), market(2 * MEANS[::-1], 900, seed=1)])
    assert play(portfolio(), returns, totals=True)[0][-200:, 0].mean() > 0.7


def test_each_kind_of_feedback_counts_for_what_it_tells():
    mostly_returns = teach(portfolio(), market(MEANS, 400))
    play(mostly_returns, market(MEANS, 10, seed=1), totals=True)
    assert all(weights_of(mostly_returns, ARMS, seed=seed)[4] > 0.9 for seed in range(10))
    mostly_totals = teach(portfolio(), market(MEANS, 5))
    assert play(mostly_totals, market(2 * MEANS, 600), totals=True)[0][-200:, 4].mean() > 0.7
