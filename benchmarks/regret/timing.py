"""The time of one select and one update in process, with each library called as its manual shows."""

from collections.abc import Callable
from dataclasses import replace
from time import process_time

import numpy as np
from bayesianbandits import NormalInverseGammaRegressor
from mabwiser.mab import MAB, LearningPolicy
from vowpalwabbit import Workspace

from benchmarks.pages import machine, table
from benchmarks.regret.peers import vw_lines
from benchmarks.verdicts import at_most
from hbalgo import Observation, Offer, Problem, choose, create_policy
from hbalgo.offer import ArmSet
from hbalgo.scenarios import create_scenario, noise_rng
from hbalgo.scenarios.scenario import Round

ROUNDS = 5000
REPETITIONS = 3
DIMENSION = 10


def auto(rounds: list[Round], rng: np.random.Generator) -> None:
    policy, given = create_policy("auto", Problem(dimension=DIMENSION)), None
    for played in rounds:
        if played.offer is not given:
            given, offer = played.offer, Offer(played.offer.arms.vectors)
        (choice,) = choose(policy, offer, 1, rng)
        policy.update(Observation(offer, choice.arm, played.payoffs[int(choice.arm)], choice.probability))


def vowpal_wabbit(rounds: list[Round], rng: np.random.Generator) -> None:
    workspace = Workspace("--cb_explore_adf --quiet")
    arms: ArmSet | None = None
    for played in rounds:
        if played.offer.arms is not arms:
            arms, lines = played.offer.arms, vw_lines(played.offer.arms)
        probabilities = workspace.predict(lines)
        cumulative = np.cumsum(probabilities)
        index = cumulative.searchsorted(rng.random() * cumulative[-1])
        label = f"0:{-played.payoffs[index]}:{probabilities[index]} {lines[index]}"
        workspace.learn([*lines[:index], label, *lines[index + 1 :]])


def mabwiser(rounds: list[Round], rng: np.random.Generator) -> None:
    bandit = MAB([0], LearningPolicy.LinUCB())
    bandit.fit([0], [0.0], np.zeros((1, DIMENSION)))
    for played in rounds:
        vectors = played.offer.arms.vectors
        index = np.argmax([scores[0] for scores in bandit.predict_expectations(vectors)])
        bandit.partial_fit([0], [played.payoffs[index]], vectors[index : index + 1])


def bayesianbandits(rounds: list[Round], rng: np.random.Generator) -> None:
    model = NormalInverseGammaRegressor(random_state=rng)
    for played in rounds:
        vectors = played.offer.arms.vectors
        index = model.sample(vectors)[0].argmax()
        model.partial_fit(vectors[index : index + 1], played.payoffs[index : index + 1])


LIBRARIES = {"`auto`": auto, "VW": vowpal_wabbit, "MABWiser": mabwiser, "bayesianbandits": bayesianbandits}


def _microseconds(run: Callable[[list[Round], np.random.Generator], None], rounds: list[Round]) -> float:
    started = process_time()
    run(rounds, np.random.default_rng(0))
    return (process_time() - started) / len(rounds) * 1e6


def measure() -> str:
    rows = []
    for label, name in (("The same arms (`S1`)", "S1"), ("New arms each round (`wild`)", "wild")):
        rounds = list(replace(create_scenario(name, 0), horizon=ROUNDS).rounds(noise_rng(0)))
        runs = [[_microseconds(run, rounds) for run in LIBRARIES.values()] for _ in range(REPETITIONS)]
        ours, *theirs = np.min(runs, axis=0)
        rows.append([label, *(f"{each:.0f}" for each in (ours, *theirs)), *at_most(ours / min(theirs), 0.5)])
    header = ["µs a round", *LIBRARIES, "Ratio to the fastest peer", "Target"]
    return f"{table(header, rows)}\n\nMeasured on {machine()}."
