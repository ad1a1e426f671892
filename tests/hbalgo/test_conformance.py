"""What holds for every policy. A registered policy joins by itself, once for each value of a choice."""

import json
import math
from dataclasses import MISSING, dataclass, fields, replace
from itertools import product
from typing import Literal, get_args, get_origin

import numpy as np
import pytest

from hbalgo import (
    POLICIES,
    Arm,
    InvalidInput,
    Observation,
    Offer,
    Problem,
    UnknownSnapshotFormat,
    choose,
    create_policy,
)
from hbalgo.estimating import Estimating
from hbalgo.facts import Facts
from hbalgo.offer import MAX_EMBEDDING, MAX_FEATURE, MAX_PAYOFF, MAX_TAGS
from hbalgo.policy import MAX_DIMENSION

IDS = ["a", "b", "c", "d", "e"]
MEANS = dict(zip(IDS, [0.2, 0.3, 0.9, 0.4, 0.1], strict=True))
VECTORS = dict(zip(IDS, np.random.default_rng(0).random((5, 3)), strict=True))
FACTS = Facts(
    goal="maximize",
    horizon=2000,
    moment_order=2.0,
    raw_moment=1.0,
    central_moment=0.02,
    noise_scale=0.1,
    theta_bound=1.1,
    arm_bound=1.0,
    payoff_ceiling=1.0,
    loss_moment=1.0,
    loss_scale=1.0,
)


@dataclass(frozen=True)
class Variant:
    name: str
    choices: tuple[tuple[str, str], ...]
    by_name: bool = False

    def __str__(self):
        return "-".join([self.name, *(value for _, value in self.choices), *["by-name"] * self.by_name])

    @property
    def numbers(self):
        return [spec for spec in fields(POLICIES[self.name].settings_type) if not is_choice(spec)]

    def create(self, problem=None, **overrides):
        parameters = POLICIES[self.name].suggest(FACTS)
        if self.by_name:
            parameters = {name: value for name, value in parameters.items() if name == "payoff_ceiling"}
        parameters |= dict(self.choices) | overrides
        return create_policy(self.name, problem or Problem(arms=IDS), **parameters)


def is_choice(spec):
    return get_origin(spec.type) is Literal


def all_variants():
    for name, policy in POLICIES.items():
        choices = [spec for spec in fields(policy.settings_type) if is_choice(spec)]
        for values in product(*(get_args(spec.type) for spec in choices)):
            yield Variant(name, tuple(zip((spec.name for spec in choices), values, strict=True)))
        if issubclass(policy, Estimating):
            yield Variant(name, (), by_name=True)


VARIANTS = list(all_variants())
LEARNERS = [variant for variant in VARIANTS if variant.name != "uniform"]


@pytest.fixture(params=VARIANTS, ids=str)
def variant(request):
    return request.param


@pytest.fixture(params=["ids", "vectors"])
def offer_of(request):
    """Builds an offer of one kind of arm from ids."""
    if request.param == "ids":
        return Offer
    return lambda ids: Offer([Arm(arm, VECTORS[arm]) for arm in ids], {"segment": "new"})


def problem_of(offer_of):
    return Problem(arms=offer_of(IDS).arms)


def probabilities(policy, offer, seed=0):
    policy.check_offer(offer)
    result = policy.probabilities(offer, np.random.default_rng(seed))
    assert result.shape == (len(offer.arms),)
    assert np.isfinite(result).all() and result.min() >= 0
    assert result.sum() == pytest.approx(1, abs=1e-9)
    return result


def learn(policy, observation):
    policy.check_observation(observation)
    policy.update(observation)


def play(policy, offers, seed=0, delay=0):
    rng, observations = np.random.default_rng(seed), []
    for offer in offers:
        (choice,) = choose(policy, offer, 1, rng)
        payoff = payoff_of(policy, choice.arm, rng)
        observations.append(Observation(offer, choice.arm, payoff, choice.probability))
        if len(observations) > delay:
            learn(policy, observations[-1 - delay])
    return observations


def payoff_of(policy, arm, rng):
    """Arm c is best under either goal."""
    payoff = MEANS[arm] + 0.05 * rng.standard_t(3)
    return payoff if policy.problem.goal == "maximize" else 1 - payoff


def changing_offers(offer_of, count, seed=0):
    rng = np.random.default_rng(seed)
    return [offer_of(rng.permutation(IDS)[: rng.integers(1, 6)].tolist()) for _ in range(count)]


def state_of(policy):
    snapshot = policy.snapshot()
    return snapshot.format, {name: (array.shape, array.tobytes()) for name, array in snapshot.arrays.items()}


def assert_readable(policy):
    description = policy.describe()
    json.dumps(description.state, allow_nan=False)
    assert all(warning.code and warning.message for warning in description.warnings)


def test_choices_are_distinct_offered_arms_with_the_probability_drawn_from(variant, offer_of):
    policy = variant.create(problem_of(offer_of))
    for seed, offer in enumerate(changing_offers(offer_of, 60)):
        expected = probabilities(policy, offer, seed)
        choices = choose(policy, offer, len(offer.arms), np.random.default_rng(seed))
        assert sorted(choice.arm for choice in choices) == sorted(offer.arms.ids)
        assert choices[0].probability == pytest.approx(expected[offer.arms.index[choices[0].arm]])
        assert choices[-1].probability == pytest.approx(1)
        for slot, choice in enumerate(choices):
            learn(policy, Observation(offer, choice.arm, MEANS[choice.arm], choice.probability, slot))
    assert_readable(policy)


def test_the_order_of_arms_does_not_matter(variant, offer_of):
    policy, mirror = variant.create(problem_of(offer_of)), variant.create(problem_of(offer_of))
    for seed, offer in enumerate(changing_offers(offer_of, 100)):
        reverse = offer_of(offer.arms.ids[::-1])
        expected = probabilities(policy, offer, seed)
        assert probabilities(mirror, reverse, seed)[::-1] == pytest.approx(expected, abs=1e-9)
        (observation,) = play(policy, [offer], seed)
        assert choose(mirror, reverse, 1, np.random.default_rng(seed))[0].arm == observation.arm
        learn(mirror, replace(observation, offer=reverse))


def test_state_depends_on_the_observations_alone(variant, offer_of):
    asked, unasked = variant.create(problem_of(offer_of)), variant.create(problem_of(offer_of))
    for observation in play(asked, changing_offers(offer_of, 300), delay=7)[:-7]:
        learn(unasked, observation)
    choose(asked, offer_of(IDS), 3, np.random.default_rng(0))
    asked.describe()
    assert state_of(asked) == state_of(unasked)
    assert asked.describe() == unasked.describe()
    assert probabilities(asked, offer_of(IDS)).tolist() == probabilities(unasked, offer_of(IDS)).tolist()


@pytest.mark.parametrize("saved_at", [0, 350])
def test_restored_state_continues_identically(variant, offer_of, saved_at, tmp_path):
    original, restored = variant.create(problem_of(offer_of)), variant.create(problem_of(offer_of))
    play(original, changing_offers(offer_of, saved_at))
    snapshot = original.snapshot()
    offers = changing_offers(offer_of, 150, seed=1)
    # The original moves on first, which would spoil a snapshot that shared its memory.
    expected = play(original, offers, seed=1)
    np.savez(tmp_path / "state.npz", **snapshot.arrays)
    with np.load(tmp_path / "state.npz", allow_pickle=False) as stored:
        arrays = dict(stored)
    for array in arrays.values():
        array.flags.writeable = False
    restored.restore(replace(snapshot, arrays=arrays))
    assert play(restored, offers, seed=1) == expected
    assert state_of(restored) == state_of(original)
    assert restored.describe() == original.describe()


def test_a_snapshot_from_a_later_version_is_refused(variant):
    policy = variant.create()
    with pytest.raises(UnknownSnapshotFormat):
        policy.restore(replace(policy.snapshot(), format=999))


def test_arms_with_none_one_and_two_equal_observations_have_finite_scores(variant):
    for payoff in (0.0, 1.0):
        policy, offer = variant.create(), Offer(["a", "b", "c"])
        for arm in "bcc":
            learn(policy, Observation(offer, arm, payoff, 1 / 3))
            probabilities(policy, offer)
            probabilities(policy, Offer(["b", "c"]))
            assert_readable(policy)


def test_returned_probabilities_match_observed_frequencies(variant):
    policy, offer, draws = variant.create(), Offer(IDS), 1500
    for arm in IDS * 4:
        learn(policy, Observation(offer, arm, MEANS[arm], 0.2))
    rng, counts, expected = np.random.default_rng(0), np.zeros(5), np.zeros(5)
    for seed in range(draws):
        counts[offer.arms.index[choose(policy, offer, 1, rng)[0].arm]] += 1
        expected += probabilities(policy, offer, seed) / 100 if seed < 100 else 0
    deviation = np.sqrt(draws * expected * np.abs(1 - expected))
    assert (np.abs(counts - draws * expected) <= 4.5 * deviation + 1).all()


def trained(variant, goal):
    """A policy that has learned from uniform choices that c is best."""
    tuned = {"exploration": 0.01} if any(spec.name == "exploration" for spec in variant.numbers) else {}
    policy, offer = variant.create(Problem(goal, arms=["a", "b", "c"]), **tuned), Offer(["a", "b", "c"])
    rng = np.random.default_rng(0)
    for arm in "abc" * 600:
        learn(policy, Observation(offer, arm, payoff_of(policy, arm, rng), 1 / 3))
    return policy, offer


@pytest.mark.parametrize("goal", ["maximize", "minimize"])
@pytest.mark.parametrize("learner", LEARNERS, ids=str)
def test_an_arm_not_offered_is_never_chosen_and_is_still_known_when_it_returns(learner, goal):
    policy, offer = trained(learner, goal)
    # To prove a winner, half of the traffic goes to its challengers.
    most = 0.45 if ("aim", "prove") in learner.choices else 0.8
    assert probabilities(policy, offer)[2] > most
    assert {observation.arm for observation in play(policy, [Offer(["a", "b"])] * 1000)} <= {"a", "b"}
    assert probabilities(policy, offer)[2] > most


def limits(spec):
    bounds = spec.metadata
    low = bounds["ge"] if "ge" in bounds else math.nextafter(bounds["gt"], math.inf)
    high = bounds["le"] if "le" in bounds else math.nextafter(bounds["lt"], -math.inf)
    return low, high


def test_each_number_is_described_and_refused_outside_its_bounds(variant):
    for spec in variant.numbers:
        assert spec.metadata["description"]
        low, high = limits(spec)
        for value in (low - abs(low) - 1, high + abs(high) + 1, math.nan, math.inf, "1"):
            with pytest.raises(InvalidInput, match=spec.name):
                variant.create(**{spec.name: value})


def test_suggest_gives_every_required_parameter(variant):
    required = {spec.name for spec in variant.numbers if spec.default is MISSING}
    assert required <= POLICIES[variant.name].suggest(FACTS).keys()


def extreme_policies(variant, problem, count):
    """Policies with each parameter at its lowest, its highest or its usual value."""
    rng, made = np.random.default_rng(0), 0
    for _ in range(20 * count):
        picks = rng.integers(3, size=len(variant.numbers))
        extremes = {
            s.name: limits(s)[pick] for s, pick in zip(variant.numbers, picks, strict=True) if pick < 2
        }
        try:
            policy = variant.create(problem, **extremes)
        except InvalidInput:
            continue
        yield policy
        if (made := made + 1) == count:
            return
    raise AssertionError("too few combinations were accepted")


@pytest.mark.slow
def test_extreme_parameters_and_observations_stay_finite(variant):
    rng = np.random.default_rng(0)
    payoffs = [MAX_PAYOFF, -MAX_PAYOFF, 0.0, 1.0, 5e-324, -1e-200, 1e15]
    features = [MAX_FEATURE, -MAX_FEATURE, 0.0, 1.0, 1e-160, 5e-324]
    for policy in extreme_policies(variant, Problem(dimension=3), 8):
        offer = Offer(rng.choice(features, (3, 3)))
        for step in range(400):
            # Mostly one arm, so that the policies that wait for an epoch complete one.
            arm = str(rng.integers(3)) if step % 4 == 0 else "0"
            learn(policy, Observation(offer, arm, rng.choice(payoffs), rng.choice([1e-300, 0.5, 1.0])))
            if step % 40 == 0:
                probabilities(policy, offer)
        probabilities(policy, Offer(rng.choice(features, (4, 3))))
        assert_readable(policy)
        assert all(np.isfinite(a).all() for a in policy.snapshot().arrays.values() if a.dtype.kind == "f")


@pytest.mark.parametrize("seed", range(6))
def test_nearly_constant_and_nearly_collinear_features_stay_finite(variant, seed):
    rng, policy = np.random.default_rng(seed), variant.create(Problem(dimension=3))
    level, wobble = [1.0, -1.0, 1e9][seed % 3], 10.0 ** -rng.integers(6, 16)

    def alike(*shape):
        shared = rng.normal(size=(*shape[:-1], 1)) if seed >= 3 else 1
        return level * shared * (1 + wobble * rng.integers(2, size=shape))

    for step in range(60):
        offer = Offer(alike(2, 3), dict(zip("xyz", alike(3), strict=True)))
        learn(policy, Observation(offer, "0" if step < 5 else rng.choice(["0", "1"]), step % 2, 0.5))
        probabilities(policy, offer)
    assert_readable(policy)


def test_a_context_that_barely_moves_stays_finite(variant):
    policy = variant.create()
    for x, payoff in ((1.0, 0), (1.00000001, 1)):
        offer = Offer(["a", "b"], {"x": x})
        learn(policy, Observation(offer, "a", payoff, 0.5))
        probabilities(policy, offer)


def test_lists_whose_length_and_kind_change_are_taken_or_refused_up_front(variant):
    rng, policy = np.random.default_rng(0), variant.create()
    values = [[], [0.0], [1.5, -2], [MAX_FEATURE] * 3, ["x"], ["x", "y", "x"], "x", 2.5, True]
    values += [rng.normal(size=MAX_EMBEDDING), list(map(str, range(MAX_TAGS)))]

    def features():
        return {name: values[rng.integers(len(values))] for name in "fg"}

    for step in range(40):
        offer = Offer([Arm(arm, features() if step % 2 else None) for arm in IDS], features())
        try:
            policy.check_offer(offer)
        except InvalidInput:
            assert step % 2 and not policy.uses_context
            continue
        probabilities(policy, offer)
        learn(policy, Observation(offer, rng.choice(IDS), rng.random(), 0.2))
    assert_readable(policy)


def test_times_that_never_decrease_change_nothing(variant, offer_of):
    timed, untimed = variant.create(problem_of(offer_of)), variant.create(problem_of(offer_of))
    for number, observation in enumerate(play(untimed, changing_offers(offer_of, 150))):
        learn(timed, replace(observation, decided_at=1.7e9 + (number // 3) ** 2))
    assert timed.describe() == untimed.describe()
    assert probabilities(timed, offer_of(IDS)).tolist() == probabilities(untimed, offer_of(IDS)).tolist()


def test_the_largest_dimension(variant):
    policy = variant.create(Problem(dimension=MAX_DIMENSION))
    offer = Offer(np.random.default_rng(0).uniform(-MAX_FEATURE, MAX_FEATURE, (4, MAX_DIMENSION)))
    for arm, payoff in zip("012", [MAX_PAYOFF, 1.0, -MAX_PAYOFF], strict=True):
        learn(policy, Observation(offer, arm, payoff, 0.25))
    probabilities(policy, offer)


def test_a_vector_of_the_wrong_length_is_refused(variant):
    with pytest.raises(InvalidInput, match="length 2"):
        variant.create(Problem(dimension=3)).check_offer(Offer(np.ones((2, 2))))
