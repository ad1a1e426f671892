"""Peers for the worlds with a context. Each meets the same payoffs as `hbalgo.scenarios.play`."""

from dataclasses import dataclass
from itertools import islice
from urllib.parse import quote

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from sklearn.kernel_approximation import Nystroem
from vowpalwabbit import Workspace

from benchmarks.regret.tables import TableScenario
from hbalgo.offer import NamedFeatures, Offer
from hbalgo.scenarios import Scenario, Score, noise_rng

LANDMARKS = 192
CROSSED = "--cb_explore_adf --squarecb -q UA --quiet"


def _vw_features(features: NamedFeatures) -> str:
    words = []
    for name, value in features.items():
        if isinstance(value, str):
            words.append(f"{name}={quote(value)}")
        elif isinstance(value, tuple):
            words += [
                f"{name}={each}" if isinstance(each, str) else f"{name}{place}:{each:.6g}"
                for place, each in enumerate(value)
            ]
        else:
            words.append(f"{name}:{value:.6g}")
    return " ".join(words)


def crossed_lines(offer: Offer) -> list[str]:
    named = offer.arms.named or [{}] * len(offer.arms)
    arms = [f"|A {arm} {_vw_features(each)}" for arm, each in zip(offer.arms.ids, named, strict=True)]
    return [f"shared |U {_vw_features(offer.context)}", *arms]


@dataclass(frozen=True)
class CrossedVowpalWabbit:
    """SquareCB on the raw features, with the context's crossed with the arm's."""

    def __str__(self) -> str:
        return "vw-crossed"

    def play(self, scenario: Scenario, seed: int) -> Score:
        workspace = Workspace(CROSSED)
        rng, score, waiting = np.random.default_rng([seed, 2]), Score(scenario), []
        for played in scenario.rounds(noise_rng(seed)):
            lines = crossed_lines(played.offer)
            probabilities = workspace.predict(lines)
            cumulative = np.cumsum(probabilities)
            index = int(cumulative.searchsorted(rng.random() * cumulative[-1]))
            score.add(played, index)
            lines[1 + index] = f"0:{-score.payoffs[-1]}:{probabilities[index]} {lines[1 + index]}"
            waiting.append(lines)
            if len(waiting) == scenario.batch:
                for labelled in waiting:
                    workspace.learn(labelled)
                waiting.clear()
        return score


@dataclass(frozen=True)
class LinUCBByArm:
    """MABWiser's LinUCB, with one model an arm; with `kernel`, on Nyström features of a Gaussian kernel."""

    alpha: float
    kernel: bool = False

    def __str__(self) -> str:
        return f"linucb alpha={self.alpha} kernel={self.kernel}"

    def play(self, scenario: Scenario, seed: int) -> Score:
        assert isinstance(scenario, TableScenario) and scenario.problem.arms
        design = scenario.design
        if self.kernel:
            gamma = 1 / design.var(axis=0).sum()
            design = Nystroem(gamma=gamma, n_components=LANDMARKS, random_state=seed).fit_transform(design)
        design = np.column_stack([design, np.ones(len(design))])
        bandit = MAB(list(range(len(scenario.problem.arms))), LearningPolicy.LinUCB(self.alpha))
        models = list(bandit._imp.arm_to_model.values())
        for model in models:
            model.init(design.shape[1])
        rng, score = np.random.default_rng([seed, 2]), Score(scenario)
        rounds = scenario.rounds(noise_rng(seed))
        for start in range(0, scenario.horizon, scenario.batch):
            rows = design[start : start + scenario.batch]
            indices = np.array([model.predict(rows) for model in models])
            chosen = (indices + 1e-9 * rng.random(indices.shape)).argmax(axis=0)
            for played, index in zip(islice(rounds, len(rows)), chosen, strict=True):
                score.add(played, index)
            for arm in np.unique(chosen):
                models[arm].fit(rows[chosen == arm], np.array(score.payoffs[start:])[chosen == arm])
        return score


VW = CrossedVowpalWabbit()
LINUCB, KERNEL_UCB = LinUCBByArm(0.5), LinUCBByArm(0.3, kernel=True)
