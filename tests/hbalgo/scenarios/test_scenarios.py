from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from hbalgo import POLICIES, InvalidInput, create_policy
from hbalgo.scenarios import SCENARIOS, Score, create_scenario, from_table, noise_rng, play
from hbalgo.scenarios.lower_bound import lower_bound


def means_of(scenario):
    return scenario.draw(noise_rng(0), np.arange(scenario.horizon)).means


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_seed_fixes_the_instance_and_the_payoffs(name):
    first, again = (create_scenario(name, 3).draw(noise_rng(3), np.arange(50)) for _ in range(2))
    assert first.means.tolist() == again.means.tolist() and first.payoffs.tolist() == again.payoffs.tolist()
    assert first.means.shape == first.payoffs.shape == (50, len(first.offers[0].arms))


@pytest.mark.parametrize("name", ["S1", "S3", "gauss", "revenue", "refund", "lottery", "losses", "phases"])
def test_payoffs_average_to_the_stated_means(name):
    scenario = create_scenario(name, 0)
    _, means, payoffs = scenario.draw(noise_rng(0), np.arange(100_000) % scenario.horizon)
    assert payoffs.mean(axis=0) == approx(means.mean(axis=0), rel=0.15)


@pytest.mark.parametrize("name", ["S3", "losses", "lower-bound"])
def test_every_policy_can_be_made_from_the_facts(name):
    scenario = create_scenario(name, 0)
    facts = scenario.facts()
    for policy_name, policy_type in POLICIES.items():
        policy = create_policy(policy_name, scenario.problem, **policy_type.suggest(facts))
        assert len(play(policy, replace(scenario, horizon=20), 0).payoffs) == 20


def test_in_phases_all_means_shift_while_one_arm_stays_best():
    means = means_of(create_scenario("phases", 0))
    shifts = np.flatnonzero(np.diff(means, axis=0).all(axis=1))
    assert len(shifts) > 10 and (np.diff(shifts, 2) > 0).all()
    assert len(set(means.argmin(axis=1))) == 1


def test_in_switching_regret_is_against_the_best_fixed_arm():
    scenario = create_scenario("switching", 0)
    assert len(set(means_of(scenario).argmin(axis=1))) == 2
    fixed, oracle, best = Score(scenario), Score(scenario), means_of(scenario).sum(axis=0).argmin()
    for played in scenario.rounds(noise_rng(0)):
        fixed.add(played, best)
        oracle.add(played, played.means.argmin())
    assert fixed.percent_of_random() == 0 and oracle.percent_of_random() < 0


def test_the_lower_bound_instance_is_the_theorem_s():
    # T = 4 and p = 2 give Δ = 1/24: a payoff of 24, with means from 2Δ to 4Δ.
    scenario = lower_bound(np.random.default_rng(0), horizon=4, dimension=4, order=2)
    offers, means, payoffs = scenario.draw(noise_rng(0), np.arange(200_000))
    assert (offers[0].arms.vectors.reshape(4, 2, 2).sum(axis=2) == 1).all()
    assert sorted(24 * means[0]) == approx([2, 3, 3, 4])
    assert np.unique(payoffs) == approx([0, 24])
    assert payoffs.mean(axis=0) == approx(means[0], rel=0.15)
    assert (payoffs**2).mean(axis=0).max() == approx(scenario.facts().raw_moment, rel=0.15)


def test_uniform_choice_scores_about_a_hundred():
    scenario = replace(create_scenario("losses", 0), horizon=3000)
    assert play(create_policy("uniform"), scenario, 0, delay=5).percent_of_random() == approx(100, abs=5)


def test_a_table_is_replayed_in_order_and_round_again():
    scenario = from_table(["a", "b"], np.array([[1.0, 2], [3, 4]]), "minimize", 3, resample=False)
    rounds = list(scenario.rounds(noise_rng(0)))
    assert [played.payoffs.tolist() for played in rounds] == [[1, 2], [3, 4], [1, 2]]
    assert rounds[0].means.tolist() == [2, 3]


def test_an_unknown_scenario_names_the_known_ones():
    with pytest.raises(InvalidInput, match="S1, S2"):
        create_scenario("S9", 0)
