"""Other libraries behind one select-and-update interface.

Regret runs take millions of rounds, so each adapter skips work that cannot change a choice: parsing the same
arms again, checking input, or starting a job pool for one row. `timing` does none of that.
"""

from bisect import bisect
from collections import deque
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
from bayesianbandits import NormalInverseGammaRegressor
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

from hbalgo.offer import ArmSet, Floats
from hbalgo.scenarios import Scenario, Score, noise_rng

_DRAWS_AHEAD = 32


class Learner(Protocol):
    def select(self, arms: ArmSet) -> int: ...

    def update(self, arms: ArmSet, index: int, reward: float) -> None: ...


def vw_lines(arms: ArmSet) -> list[str]:
    if arms.vectors is None:
        return [f"|a {arm}" for arm in arms.ids]
    template = "|a " + " ".join(f"f{column}:%.6f" for column in range(arms.vectors.shape[1]))
    return [template % tuple(row) for row in arms.vectors.tolist()]


class VowpalWabbit:
    """`--cb_explore_adf`, with one example for each arm."""

    def __init__(self, options: str, seed: int) -> None:
        self._workspace = Workspace(f"--cb_explore_adf --quiet {options}")
        self._rng = np.random.default_rng([seed, 2])
        self._arms: ArmSet | None = None
        self._lines: list[str] = []
        self._examples: list[Any] = []
        self._probabilities: deque[float] = deque()

    def select(self, arms: ArmSet) -> int:
        if arms is not self._arms:
            if self._examples:
                self._workspace.finish_example(self._examples)
            self._arms, self._lines = arms, vw_lines(arms)
            self._examples = self._workspace.parse(self._lines)
        probabilities = self._workspace.predict(self._examples)
        cumulative = list(accumulate(probabilities))
        index = bisect(cumulative, self._rng.random() * cumulative[-1])
        self._probabilities.append(probabilities[index])
        return index

    def update(self, arms: ArmSet, index: int, reward: float) -> None:
        labelled = self._workspace.parse(f"0:{-reward}:{self._probabilities.popleft()} {self._lines[index]}")
        self._workspace.learn(self._examples[:index] + labelled + self._examples[index + 1 :])
        # VW reads an example's last prediction when it takes it back, and crashes on another list's.
        self._workspace.predict(labelled)
        self._workspace.finish_example(labelled)


class LinUCB:
    """MABWiser's LinUCB as one model that all arms share: an arm's vector is its context."""

    def __init__(self, dimension: int, alpha: float | None) -> None:
        bandit = MAB([0], LearningPolicy.LinUCB() if alpha is None else LearningPolicy.LinUCB(alpha))
        self._model = bandit._imp.arm_to_model[0]
        self._model.init(dimension)

    def select(self, arms: ArmSet) -> int:
        return int(self._model.predict(arms.vectors).argmax())

    def update(self, arms: ArmSet, index: int, reward: float) -> None:
        assert arms.vectors is not None
        self._model.fit(arms.vectors[index : index + 1], np.array([reward]))


class UCB1:
    """MABWiser's UCB1, after one play of each arm."""

    def __init__(self, count: int, alpha: float | None) -> None:
        policy = LearningPolicy.UCB1() if alpha is None else LearningPolicy.UCB1(alpha)
        self._model = MAB(list(range(count)), policy)._imp
        self._selects = 0

    def select(self, arms: ArmSet) -> int:
        self._selects += 1
        return int(
            (self._selects - 1) % len(arms) if self._model.total_count < len(arms) else self._model.predict()
        )

    def update(self, arms: ArmSet, index: int, reward: float) -> None:
        model = self._model
        model.total_count += 1
        model._fit_arm(index, np.array([index]), np.array([reward]))
        for arm, count in model.arm_to_count.items():
            if count:
                mean = model.arm_to_mean[arm]
                model.arm_to_expectation[arm] = model._get_ucb(mean, model.alpha, model.total_count, count)


class _Regression(NormalInverseGammaRegressor):  # type: ignore[misc]
    """The library's model without scikit-learn's checks of its input, which take most of its time."""

    def partial_fit(self, X: Floats, y: Floats) -> None:
        if hasattr(self, "coef_"):
            self._fit_helper(X, y)
        else:
            self.fit(X, y)

    def _validated_for_sampling(self, X: Floats) -> Any:
        return X if hasattr(self, "coef_") else super()._validated_for_sampling(X)


class SharedThompson:
    """Thompson sampling from one normal-inverse-gamma regression of bayesianbandits."""

    def __init__(self, seed: int) -> None:
        self._model = _Regression(random_state=np.random.default_rng([seed, 2]))

    def select(self, arms: ArmSet) -> int:
        return int(self._model.sample(arms.vectors)[0].argmax())

    def update(self, arms: ArmSet, index: int, reward: float) -> None:
        assert arms.vectors is not None
        self._model.partial_fit(arms.vectors[index : index + 1], np.array([reward]))


class ThompsonByArm:
    """The same with one model an arm, as in its `Agent`. An unchanged model is sampled ahead, in a batch."""

    def __init__(self, count: int, seed: int) -> None:
        rng = np.random.default_rng([seed, 2])
        self._models = [_Regression(random_state=rng) for _ in range(count)]
        self._draws: list[list[float]] = [[] for _ in range(count)]
        self._one = np.ones((1, 1))

    def select(self, arms: ArmSet) -> int:
        for model, draws in zip(self._models, self._draws, strict=True):
            if not draws:
                draws.extend(model.sample(self._one, size=_DRAWS_AHEAD * len(arms)).ravel().tolist())
        sampled = [draws.pop() for draws in self._draws]
        return sampled.index(max(sampled))

    def update(self, arms: ArmSet, index: int, reward: float) -> None:
        self._models[index].partial_fit(self._one, np.array([reward]))
        self._draws[index] = self._models[index].sample(self._one, size=_DRAWS_AHEAD).ravel().tolist()


@dataclass(frozen=True)
class Peer:
    """A library, its main setting (None for its default), and the factor its payoffs are multiplied by."""

    library: str
    setting: float | None = None
    scale: float = 1.0

    def __str__(self) -> str:
        setting = "" if self.setting is None else f" {MAIN_SETTINGS[self.library]}={self.setting:g}"
        return self.library + setting + ("" if self.scale == 1 else f" scale={self.scale:g}")

    def create(self, scenario: Scenario, seed: int) -> Learner:
        dimension, count = scenario.problem.dimension, len(scenario.problem.arms or ())
        if self.library == "mabwiser":
            return LinUCB(dimension, self.setting) if dimension else UCB1(count, self.setting)
        if self.library == "bayesianbandits":
            return SharedThompson(seed) if dimension else ThompsonByArm(count, seed)
        options = "" if self.setting is None else f"--{MAIN_SETTINGS[self.library]} {self.setting}"
        return VowpalWabbit(f"--squarecb {options}" if self.library == "vw-squarecb" else options, seed)

    def play(self, scenario: Scenario, seed: int) -> Score:
        """Meet the same payoffs as `hbalgo.scenarios.play` with this seed."""
        learner, score = self.create(scenario, seed), Score(scenario)
        factor, waiting = self.scale * scenario.problem.sign, []
        for played in scenario.rounds(noise_rng(seed)):
            index = learner.select(played.offer.arms)
            score.add(played, index)
            waiting.append((played.offer.arms, index, factor * score.payoffs[-1]))
            if len(waiting) == scenario.batch:
                for each in waiting:
                    learner.update(*each)
                waiting.clear()
        return score


MAIN_SETTINGS = {"vw": "epsilon", "vw-squarecb": "gamma_scale", "mabwiser": "alpha"}
DEFAULT_PEERS = tuple(map(Peer, ("vw", "vw-squarecb", "mabwiser", "bayesianbandits")))
