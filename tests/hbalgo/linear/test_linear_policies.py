"""Cases worked out on paper, and what the policies do in a service."""

from fractions import Fraction
from math import log, sqrt

import numpy as np
import pytest
from pytest import approx

from hbalgo import Arm, InvalidInput, Observation, Offer, Problem, create_policy
from hbalgo.linear import epochs, tofu
from hbalgo.linear.gram import Gram

AB = Offer(["a", "b"])
# MENU's epochs are 270 payoffs long. MoM's are 53, in 23 groups of 2.
MOMENTS = {"moment_order": 2, "moment_bound": 1, "horizon": 2800, "theta_bound": 1}
OFUL = {"noise_scale": 1, "arm_bound": 1, "theta_bound": 1}
NAMES = ["menu", "tofu", "oful", "mom", "crt"]


def create(name, problem=None, **overrides):
    parameters = (OFUL if name == "oful" else MOMENTS) | overrides
    return create_policy(name, problem or Problem(arms=AB.arms), **parameters)


def feed(policy, arm, payoffs, offer=AB):
    for payoff in payoffs:
        policy.update(Observation(offer, arm, payoff))
    return policy.describe().state


def probabilities(policy, offer=AB):
    policy.check_offer(offer)
    return policy.probabilities(offer, np.random.default_rng(0)).tolist()


def codes(policy):
    return [warning.code for warning in policy.describe().warnings]


def test_oful_on_paper():
    state = feed(create("oful"), "a", [3, 6])
    assert state["gram"] == [[3, 0], [0, 1]]
    assert state["theta"] == approx([3, 0])
    assert state["radius"] == approx(sqrt(2 * log(30)) + 1)


def test_tofu_on_paper_takes_back_a_payoff_that_it_had_truncated():
    # b = Λ makes the threshold 1, so after t plays of one arm a payoff counts if |y| ≤ √(1 + t).
    confidence = log(2 * 2 * 2800 / 0.1)
    policy = create("tofu", moment_bound=confidence)
    assert feed(policy, "a", [-1.9])["theta"] == [0, 0]
    assert feed(policy, "a", [1])["theta"] == approx([1 / 3, 0])
    state = feed(policy, "a", [0])
    assert state["theta"] == approx([-0.9 / 4, 0])
    assert (state["threshold"], state["kept_observations"]) == (approx(1), 0)
    assert state["radius"] == approx(4 * sqrt(2) * confidence + 1)


def test_crt_on_paper_never_takes_a_payoff_back():
    # The thresholds are 1, 2^¼ = 1.19 and 3^¼ = 1.32.
    state = feed(create("crt"), "a", [1.1, 1.1, -2])
    assert state["theta"] == approx([1.1 / 4, 0])
    assert state["radius"] == approx(2 * sqrt(2 * sqrt(3) * (log(2 / 0.1) + log(2800))) + 1)


def test_menu_on_paper_ignores_a_minority_of_groups():
    policy = create("menu")
    assert feed(policy, "a", [1e30] * 100 + [4] * 169)["theta"] == [0, 0]
    state = feed(policy, "a", [4])
    assert (state["epochs"], state["epoch_length"], state["gram"]) == (1, 270, [[2, 0], [0, 1]])
    assert state["theta"] == approx([2, 0])
    assert state["radius"] == approx(3 * (sqrt(18) + 1))


def test_menu_takes_the_first_of_tied_groups():
    assert feed(create("menu"), "a", [0.7, 0.1] * 135)["theta"] == approx([0.35, 0])


def test_mom_on_paper_drops_what_is_left_over_from_its_groups():
    # The group means are 0.5, 2.5, ..., 44.5.
    state = feed(create("mom"), "a", [*range(46), *[1e9] * 7])
    assert state["theta"] == approx([22.5 / 2, 0])
    m = sqrt(2800)
    assert state["radius"] == approx(sqrt(96 * log(20 * m) / 53) * (sqrt(2 * log(10 * m * sqrt(2))) + 1) + 1)


@pytest.mark.parametrize("name", NAMES)
def test_before_any_data_the_longest_arms_share_the_probability(name):
    policy = create(name, Problem(dimension=2), ridge=4)
    assert policy.describe().state["radius"] == 2
    assert probabilities(policy, Offer(np.array([[0.6, 0.8], [0.1, 0.2], [0, -1]]))) == [0.5, 0, 0.5]


@pytest.mark.parametrize("name", ["menu", "mom"])
def test_ties_go_to_the_fullest_open_bucket(name):
    policy = create(name)
    feed(policy, "b", [0])
    assert probabilities(policy) == [0, 1]
    feed(policy, "a", [0, 0])
    assert probabilities(policy) == [1, 0]


@pytest.mark.parametrize(("name", "length"), [("menu", 270), ("mom", 53)])
def test_interleaved_payoffs_close_the_same_epochs_whatever_the_arms_are_called(name, length):
    payoffs = np.random.default_rng(0).standard_t(3, (2, length))
    in_order, mixed = create(name), create(name, Problem(dimension=2))
    feed(in_order, "a", payoffs[0])
    for step, (first, second) in enumerate(payoffs.T):
        offer = Offer([Arm(f"x{step}", [1, -0.0 if step % 2 else 0.0]), Arm(f"y{step}", [0, 1])])
        feed(mixed, f"x{step}", [first], offer)
        feed(mixed, f"y{step}", [second], offer)
    assert mixed.describe().state == feed(in_order, "b", payoffs[1])
    assert mixed.describe().state["epochs"] == 2


@pytest.mark.parametrize("name", ["menu", "mom"])
def test_vectors_that_never_repeat_are_bounded_and_warned_of(name):
    policy, rng = create(name, Problem(dimension=2)), np.random.default_rng(0)
    for step in range(epochs.MAX_OPEN_BUCKETS + 10):
        policy.update(Observation(Offer(rng.random((1, 2))), "0", 0))
        if step == 100:
            assert codes(policy) == ["arms_never_repeat"]
    state = policy.describe().state
    assert (state["open_buckets"], state["discarded_payoffs"]) == (epochs.MAX_OPEN_BUCKETS, 10)


def test_tofu_keeps_only_the_largest_rows_when_its_bound_is_far_too_small(monkeypatch):
    monkeypatch.setattr(tofu, "MAX_KEPT_ROWS", 3)
    policy = create("tofu")
    state = feed(policy, "a", [1e9, 100, 1e8, 200, 1e7])
    assert (state["kept_observations"], state["theta"]) == (3, approx([300 / 6, 0]))
    assert "truncation_limit_reached" in codes(policy)


@pytest.mark.parametrize("name", NAMES)
def test_warnings_come_only_when_a_declaration_is_broken(name):
    noise, policy = np.random.default_rng(0).normal(size=2801), create(name)
    feed(policy, "a", 0.3 + 0.9 * noise[:2800])
    assert codes(policy) == []
    feed(policy, "a", [0])
    assert codes(policy) == ([] if name == "oful" else ["horizon_passed"])
    feed(policy := create(name), "a", 5 * noise[:50])
    assert "moment_bound_exceeded" in codes(policy)


def test_broken_length_bounds_are_warned_of():
    policy = create("oful", Problem(dimension=1))
    feed(policy, "0", [100] * 50, Offer(np.array([[2.0]])))
    assert {"arm_bound_exceeded", "theta_bound_exceeded"} <= set(codes(policy))


@pytest.mark.parametrize(
    ("name", "problem", "overrides", "cause"),
    [
        ("menu", None, {"horizon": 335}, "horizon: menu needs at least .* 336"),
        ("mom", None, {"horizon": 400}, "too few for its 23 groups"),
        ("tofu", Problem(), {}, "dimension: tofu needs"),
        ("crt", Problem(arms=map(str, range(513))), {}, "at most 512 arms"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, problem, overrides, cause):
    with pytest.raises(InvalidInput, match=cause):
        create(name, problem, **overrides)


@pytest.mark.parametrize(
    ("problem", "arms", "cause"),
    [
        (None, ["a", "z"], "'z' has no feature vector"),
        (None, [Arm("a", {"price": 1})], "no named features"),
        (None, [Arm("a", [1, 0])], "need a `dimension`"),
        (Problem(dimension=2), [Arm("a", [1, 0]), "b"], "'b' has no feature vector"),
    ],
)
def test_arms_without_a_vector_are_refused(problem, arms, cause):
    with pytest.raises(InvalidInput, match=cause):
        create("tofu", problem).check_offer(Offer(arms))


def test_a_bare_id_inherits_its_initial_vector():
    policy = create("tofu", Problem(arms=[Arm("a", [3, 0])]))
    assert probabilities(policy, Offer([Arm("b", [0, 2]), "a"])) == [0, 1]


@pytest.mark.parametrize("size", [1.0, 1e8])
def test_the_inverse_stays_accurate_on_nearly_collinear_features(size):
    # At 1e8 the ridge is below V's last digit. The reference is exact rational arithmetic.
    rng, gram = np.random.default_rng(0), Gram(2, 1.0)
    vectors = size * (1 + 1e-8 * rng.normal(size=(100, 2)))
    for vector in np.tile(vectors, (300, 1)):
        gram.add(vector)
    exact = np.vectorize(Fraction)(vectors)
    (a, b), (_, c) = 300 * exact.T @ exact + np.eye(2, dtype=int)
    probes = [(1, 1), (1, -1), (1, 0)]
    expected = [sqrt((c * x * x - 2 * b * x * y + a * y * y) / (a * c - b * b)) for x, y in probes]
    assert gram.norms(np.array(probes, float)) == approx(expected, rel=1e-5, abs=0)
    assert gram.log_volume == approx(log(a * c - b * b) / 2, rel=1e-6)
