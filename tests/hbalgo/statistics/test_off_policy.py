"""Off-policy estimates against hand-computed values and known truths."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from hbalgo import Arm, Observation, Offer, Problem, choose, create_policy
from hbalgo.finite.uniform import Uniform
from hbalgo.scenarios import create_scenario
from hbalgo.settings import Settings
from hbalgo.statistics import Evaluator, UnusableLog
from hbalgo.statistics.targets import Ranking

OFFER = Offer(["a", "b", "c"])


def evaluate(target, log):
    evaluator = Evaluator(target)
    for observation in log:
        evaluator.add(observation)
    return evaluator.result()


def values(evaluation):
    return {estimate.estimator: estimate.value for estimate in evaluation.estimates}


def codes(evaluation):
    return {warning.code for warning in evaluation.warnings}


def logged(probabilities, count=3000, seed=0, noise=lambda rng: rng.standard_t(3)):
    """The arms' means are 10, 11 and 12."""
    rng = np.random.default_rng(seed)
    chosen = rng.choice(3, count, p=probabilities).tolist()
    return [Observation(OFFER, "abc"[n], 10 + n + noise(rng), probabilities[n]) for n in chosen]


class FollowsTheLast(Uniform):
    """Would match every row of a log, if it learned the row before being scored on it."""

    last = "a"

    def probabilities(self, offer, rng):
        return np.array([arm == self.last for arm in offer.arms.ids], float)

    def update(self, observation):
        self.last = observation.arm


def test_by_hand():
    log = [
        Observation(OFFER, "a", 4, 0.5),
        Observation(OFFER, "b", 9, 0.25),
        Observation(OFFER, "a", 1, 0.25),
    ]
    evaluation = evaluate("a", log)
    assert values(evaluation)["ips"] == pytest.approx((8 + 4) / 3)
    assert values(evaluation)["snips"] == pytest.approx((8 + 4) / 6)
    assert evaluation.effective_sample_size == pytest.approx(36 / 20)
    assert (evaluation.observations, evaluation.logged_mean) == (3, pytest.approx(14 / 3))
    assert {estimate.interval for estimate in evaluation.estimates} == {None}
    assert codes(evaluation) == {"small_effective_sample", "no_interval"}


def test_the_model_has_not_seen_the_row_that_it_corrects():
    assert values(evaluate("a", [Observation(OFFER, "a", 4, 0.5)]))["doubly_robust"] == 8


def test_a_policy_is_scored_on_a_row_before_it_learns_it():
    log = [Observation(OFFER, arm, payoff, 0.5) for arm, payoff in zip("abbc", [1, 20, 3, 40], strict=True)]
    assert values(evaluate(FollowsTheLast(Settings(), Problem()), log))["snips"] == 2


def test_intervals_cover_the_truth_and_the_model_narrows_them():
    runs = [evaluate("c", logged([0.6, 0.3, 0.1], 1000, seed)).estimates for seed in range(30)]
    low, high = np.array([[estimate.interval for estimate in run] for run in runs]).T
    assert (((low < 12) & (high > 12)).mean(axis=1) >= 0.9).all()
    ips, snips, doubly_robust = (high - low).mean(axis=1)
    assert max(snips, doubly_robust) < ips / 2


def test_a_scenario_with_a_context_and_a_confounded_log():
    rng, log, means = np.random.default_rng(0), [], []
    for played in islice(create_scenario("segments", 0).rounds(rng), 8000):
        probabilities = 0.1 + 0.6 * (played.means == played.means.max())
        n = rng.choice(4, p=probabilities)
        log.append(Observation(played.offer, f"arm-{n}", played.payoffs[n], probabilities[n]))
        means.append(played.means)
    for target, truth in [("arm-0", np.mean(means, axis=0)[0]), (create_policy("uniform"), np.mean(means))]:
        evaluation = evaluate(target, log)
        for estimate in evaluation.estimates:
            assert estimate.interval[0] < truth < estimate.interval[1]
        assert evaluation.estimates[2].interval[1] < evaluation.logged_mean
        assert codes(evaluation) == set()


def test_a_learning_policy_is_credited_with_what_it_learns():
    policy = create_policy("tsallis-inf", Problem("minimize"), loss_scale=3)
    log = [
        replace(row, payoff=row.payoff - 10) for row in logged([1 / 3] * 3, noise=lambda rng: rng.random())
    ]
    assert all(0.4 < value < 0.9 for value in values(evaluate(policy, log)).values())


def deterministic_log():
    return [replace(row, probability=1.0) for row in logged([1 / 3] * 3, 300)]


@pytest.mark.parametrize(
    ("target", "log", "code"),
    [
        ("a", list, "no_observations"),
        ("a", lambda: [Observation(OFFER, "a", 1)], "no_probabilities"),
        ("unheard-of", lambda: logged([1 / 3] * 3, 50), "no_support"),
        ("c", lambda: logged([0.5, 0.5, 0], 50), "no_support"),
        (None, lambda: logged([0.5, 0.5, 0], 500), "no_support"),
        ("a", deterministic_log, "no_support"),
        (None, deterministic_log, "no_support"),
        (Ranking(), lambda: logged([1 / 3] * 3, 50), "no_scores"),
        (None, lambda: [Observation(Offer(["a"]), "a", 1, 0.5)], "no_offers"),
    ],
)
def test_refusals(target, log, code):
    with pytest.raises(UnusableLog) as refused:
        evaluate(target or create_policy("uniform"), log())
    assert refused.value.code == code


def test_rows_that_cannot_be_scored_are_left_out_and_counted():
    log = logged([1 / 3] * 3, 600)
    others = [
        Observation(OFFER, "a", 1e6),
        Observation(OFFER, "a", 1e6, 0.5, slot=1),
        Observation(Offer(["b", "c"]), "b", 1e6, 0.5),
    ]
    evaluation = evaluate("a", log + others)
    assert values(evaluation) == values(evaluate("a", log))
    assert codes(evaluation) == {"missing_probabilities", "arm_not_always_offered"}


def test_a_fixed_arm_needs_no_record_of_the_offers():
    log = logged([0.5, 0.3, 0.2])
    bare = values(evaluate("b", [replace(row, offer=Offer([row.arm])) for row in log]))
    whole = values(evaluate("b", log))
    assert (bare["ips"], bare["snips"]) == (whole["ips"], whole["snips"])
    assert bare["doubly_robust"] == pytest.approx(11, abs=0.3)


def test_wrong_probabilities_are_noticed():
    log = [replace(row, probability=0.05) for row in logged([1 / 3] * 3)]
    assert "weights_off" in codes(evaluate("a", log))


def test_extreme_numbers_stay_finite():
    log = [Observation(OFFER, "a", (-1) ** n * 1e30, 5e-324 if n % 7 else 0.5) for n in range(100)]
    evaluation = evaluate("a", log)
    assert np.isfinite([evaluation.effective_sample_size, *values(evaluation).values()]).all()


WORTH, SLOTS = {"a": 4, "b": 3, "c": 2, "d": 1}, [1, 0.5, 0.25]


class Leaning(Uniform):
    """Favours the worse arms."""

    def probabilities(self, offer, rng):
        weights = np.array([1 / WORTH[arm] for arm in offer.arms.ids])
        return weights / weights.sum()


def evaluate_pages(target, logger, count, seed):
    rng, evaluator, offer = np.random.default_rng(seed), Evaluator(target), Offer(scores=WORTH)
    for page in range(count):
        choices, visitor = choose(logger(Settings(), Problem()), offer, 3, rng), rng.exponential()
        earlier = {slot: choice.probability for slot, choice in enumerate(choices)}
        for slot, choice in enumerate(choices):
            payoff = visitor * WORTH[choice.arm] * SLOTS[slot]
            row = Observation(offer, choice.arm, payoff, choice.probability, slot)
            evaluator.add(row, decision=str(page), earlier=earlier)
    return evaluator.result()


@pytest.mark.parametrize("logger", [Uniform, Leaning])
@pytest.mark.parametrize(("target", "truth"), [(Ranking, 6), (lambda: create_policy("uniform"), 2.5 * 1.75)])
def test_a_decision_is_worth_the_sum_of_its_slots(logger, target, truth):
    runs = [evaluate_pages(target(), logger, 600, seed) for seed in range(3)]
    for estimator in ("ips", "snips", "doubly_robust"):
        assert np.mean([values(run)[estimator] for run in runs]) == pytest.approx(truth, rel=0.12)
    assert all(each.interval[0] < truth < each.interval[1] for run in runs for each in run.estimates)
    assert (runs[0].slots, runs[0].observations, codes(runs[0])) == (3, 1800, set())
    assert "sum of its slots" in runs[0].assumption


def test_a_fixed_arm_is_valued_in_the_first_slot():
    evaluation = evaluate_pages("b", Uniform, 1000, 0)
    assert values(evaluation)["snips"] == pytest.approx(3, rel=0.25)
    assert (evaluation.slots, "first slot" in evaluation.assumption) == (1, True)


def test_the_ranking_shares_ties_and_leaves_out_offers_without_scores():
    offer = Offer(["a", "b", "c"], scores={"a": 2, "b": 2, "c": 1})
    log = [Observation(offer, arm, payoff, 1 / 3) for arm, payoff in zip("abc", [4, 8, 50], strict=True)]
    evaluation = evaluate(Ranking(), [*log, Observation(OFFER, "a", 1e6, 0.5)])
    assert values(evaluation)["ips"] == values(evaluation)["snips"] == pytest.approx(6)
    assert "missing_scores" in codes(evaluation) and evaluation.assumption is None


def test_a_policy_never_sees_what_it_is_to_do_without():
    seen = []

    class Watching(Uniform):
        def probabilities(self, offer, rng):
            seen.append(offer)
            return super().probabilities(offer, rng)

        def update(self, observation):
            seen.append(observation.offer)

    arms = [Arm("a", {"price": 1, "size": 2}), Arm("b", [1.0])]
    offer = Offer(arms, {"price": 3, "country": "DE"}, {"a": 1})
    evaluator = Evaluator(Watching(Settings(), Problem()), ["price", "scores", "vector", "prize"])
    for arm in "ab":
        evaluator.add(Observation(offer, arm, 1, 0.5))
    assert [(list(each.arms), each.context, each.scores) for each in seen] == 3 * [
        ([Arm("a", {"size": 2}), Arm("b")], {"country": "DE"}, {})
    ]
    (warning,) = (each for each in evaluator.result().warnings if each.code == "unknown_feature")
    assert "has 'prize', so" in warning.message
