"""`auto` takes over what the earlier releases had learned."""

from pathlib import Path

import numpy as np
import pytest

from hbalgo import Observation, Snapshot, choose, create_policy
from tests.hbalgo.auto.released import FIRST, SECOND, payoff, probes

stored_snapshots = pytest.mark.parametrize(
    ("format", "name"), [*((1, name) for name in FIRST), *((2, name) for name in SECOND)]
)


def converted(format, name):
    with np.load(Path(__file__).parent / f"format-{format}" / f"{name}.npz") as stored:
        arrays = dict(stored)
    for array in arrays.values():
        array.flags.writeable = False
    policy = create_policy("auto", SECOND[name][0])
    policy.restore(Snapshot(format, arrays))
    return policy, arrays["leaders"].tolist()


def leaders_of(policy, name):
    rng = np.random.default_rng(0)
    return [policy.probabilities(offer, rng).argmax() for offer, _ in probes(SECOND[name][1])]


def regret_of(leaders, name):
    problem, draw = SECOND[name]
    means = problem.sign * np.array([means for _, means in probes(draw)], float)
    return (means.max(axis=1) - means[np.arange(len(means)), leaders]).mean()


@stored_snapshots
def test_each_context_s_leader_stays_its_leader_also_through_a_new_snapshot(format, name):
    policy, leaders = converted(format, name)
    assert policy.describe().state["observations"] == 1200
    # Where two arms all but tied, the second release could give the challenger a little more than its leader.
    assert np.mean(np.equal(leaders_of(policy, name), leaders)) >= 0.99
    again = create_policy("auto", SECOND[name][0])
    again.restore(policy.snapshot())
    assert leaders_of(again, name) == leaders_of(policy, name)


@stored_snapshots
def test_learning_goes_on_from_there(format, name):
    worsening = []
    for seed in range(2):
        (policy, leaders), rng = converted(format, name), np.random.default_rng(seed)
        for step in range(300):
            offer, means = SECOND[name][1](rng)
            (choice,) = choose(policy, offer, 1, rng)
            policy.update(
                Observation(offer, choice.arm, payoff(name, rng, means[offer.arms.index[choice.arm]]))
            )
            if step in (120, 299):
                worsening.append(regret_of(leaders_of(policy, name), name) - regret_of(leaders, name))
        assert policy.describe().state["fitted_observations"] > 1300
    assert np.mean(worsening) < 0.02
