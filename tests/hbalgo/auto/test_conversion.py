"""`auto` takes over what the first release had learned."""

from pathlib import Path

import numpy as np
import pytest

from hbalgo import Observation, Snapshot, choose, create_policy
from tests.hbalgo.auto.released import WORLDS, probes


def converted(name):
    with np.load(Path(__file__).parent / "format-1" / f"{name}.npz") as stored:
        arrays = dict(stored)
    policy = create_policy("auto", WORLDS[name][0])
    policy.restore(Snapshot(1, arrays))
    return policy, arrays["leaders"].tolist()


def leaders_of(policy, name):
    rng = np.random.default_rng(0)
    return [policy.probabilities(offer, rng).argmax() for offer, _ in probes(WORLDS[name][1])]


def regret_of(leaders, name):
    means = np.array([means for _, means in probes(WORLDS[name][1])], float)
    return (means.max(axis=1) - means[np.arange(len(means)), leaders]).mean()


@pytest.mark.parametrize("name", WORLDS)
def test_each_context_s_leader_stays_its_leader_also_through_a_new_snapshot(name):
    policy, leaders = converted(name)
    assert policy.describe().state["observations"] == 1200
    assert leaders_of(policy, name) == leaders
    again = create_policy("auto", WORLDS[name][0])
    again.restore(policy.snapshot())
    assert leaders_of(again, name) == leaders


@pytest.mark.parametrize("name", WORLDS)
def test_learning_goes_on_from_there(name):
    (policy, leaders), rng = converted(name), np.random.default_rng(2)
    for step in range(300):
        offer, means = WORLDS[name][1](rng)
        (choice,) = choose(policy, offer, 1, rng)
        payoff = means[offer.arms.index[choice.arm]] + rng.standard_t(3) / 2
        policy.update(Observation(offer, choice.arm, payoff))
        if step in (0, 100, 299):
            assert regret_of(leaders_of(policy, name), name) < regret_of(leaders, name) + 0.02
