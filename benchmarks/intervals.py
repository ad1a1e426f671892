"""How often results mislead, beside a t-test; how near evaluation comes; and what results cost.

python -m benchmarks.intervals coverage [--runs N] [--first-seed N]
python -m benchmarks.intervals evaluation [--runs N] [--first-seed N] [--data FOLDER]
python -m benchmarks.intervals timing

Each rewrites its own section of docs/benchmarks/results.md.
"""

import argparse
import csv
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import NormalDist
from time import perf_counter
from timeit import repeat
from typing import NamedTuple

import numpy as np

from benchmarks import pages
from hbalgo import Observation, Offer, Problem, create_policy
from hbalgo.scenarios import create_scenario
from hbalgo.statistics import Evaluator, Findings, Summary
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS, LEVEL

LOOK_EVERY = 100
# Feedback arrives in batches of this many decisions.
BATCH = 10
IDENTICAL, DIFFERENT = (1.0, 1.0, 1.0), (1.0, 1.2, 1.5)


def gaussian(rng, means):
    return rng.normal(means)


def pareto(rng, means):
    return means / 3 * (1 + rng.pareto(1.5, len(means)))


def revenue(rate, rng, means):
    sizes = rng.lognormal(-(1.2**2) / 2, 1.2, len(means))
    return (rng.random(len(means)) < rate) * means / rate * sizes


# Each world's payoffs, and its number of decisions.
WORLDS = {
    "Gaussian": (gaussian, 2000),
    "Pareto 1.5": (pareto, 3000),
    "Revenue, 5% buy": (partial(revenue, 0.05), 4000),
    "Revenue, 0.5% buy": (partial(revenue, 0.005), 10_000),
}


class Verdict(NamedTuple):
    """What one look shows, with arms by their number."""

    intervals: list
    winner: int | None


class Record(NamedTuple):
    """One run: booleans, but for the share of intervals withheld."""

    missed: bool
    any_winner: bool
    wrong_winner: bool
    withheld: float
    withheld_at_end: float


def our_verdict(summary, arms):
    findings = Findings(summary, uses_context=True, uses_features=True, listed=arms)
    intervals = {found.arm: found.interval for found in findings.arms}
    return Verdict([intervals[arm] for arm in arms], findings.winner and arms.index(findings.winner))


def t_quantile(level, freedom):
    """Fisher's expansion: good to three digits from 19 degrees of freedom."""
    z = NormalDist().inv_cdf(level)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def t_verdict(chosen, payoffs, count):
    """Student's intervals and Welch's test of the leader against each arm, with Bonferroni's correction."""
    level = 1 - (1 - LEVEL) / 2 / count
    intervals, tested = [None] * count, {}
    for arm in range(count):
        own = payoffs[chosen == arm]
        if len(own) >= FEWEST_OBSERVATIONS and own.std() > 0:
            mean, variance, freedom = tested[arm] = own.mean(), own.var(ddof=1) / len(own), len(own) - 1
            margin = t_quantile(level, freedom) * variance**0.5
            intervals[arm] = mean - margin, mean + margin
    if len(tested) < count:
        return Verdict(intervals, None)
    leader = max(tested, key=tested.get)
    best, best_variance, best_freedom = tested.pop(leader)
    for mean, variance, freedom in tested.values():
        both = best_variance + variance
        welch = both**2 / (best_variance**2 / best_freedom + variance**2 / freedom)
        if best - mean <= t_quantile(level, welch) * both**0.5:
            return Verdict(intervals, None)
    return Verdict(intervals, leader)


def record(verdicts, means):
    winners = {verdict.winner for verdict in verdicts} - {None}
    shown = [pair for verdict in verdicts for pair in zip(verdict.intervals, means, strict=True) if pair[0]]
    return Record(
        missed=any(not low <= mean <= high for (low, high), mean in shown),
        any_winner=bool(winners),
        wrong_winner=bool(winners - {means.argmax()}),
        withheld=1 - len(shown) / (len(verdicts) * len(means)),
        withheld_at_end=verdicts[-1].intervals.count(None) / len(means),
    )


def run(policy_name, noise, means, horizon, seed):
    """Our record and the t-test's, on the same decisions."""
    rng, means = np.random.default_rng(seed), np.array(means)
    offer = Offer([f"arm-{index}" for index in range(len(means))])
    arms, problem = offer.arms.ids, Problem(arms=offer.arms)
    policy, summary = create_policy(policy_name, problem), Summary(problem)
    chosen, payoffs = np.zeros(horizon, int), np.zeros(horizon)
    ours, students = [], []
    for end in range(BATCH, horizon + 1, BATCH):
        batch, probabilities = slice(end - BATCH, end), policy.probabilities(offer, rng)
        chosen[batch] = rng.choice(len(arms), BATCH, p=probabilities)
        payoffs[batch] = noise(rng, means[chosen[batch]])
        for index, payoff in zip(chosen[batch].tolist(), payoffs[batch].tolist(), strict=True):
            observation = Observation(offer, arms[index], payoff, min(float(probabilities[index]), 1.0))
            policy.update(observation)
            summary.update(observation, end)
        if end % LOOK_EVERY == 0:
            ours.append(our_verdict(summary, arms))
            students.append(t_verdict(chosen[:end], payoffs[:end], len(arms)))
    return record(ours, means), record(students, means)


def rates(policy_name, noise, means, horizon, seeds):
    """A `Record` whose fields are pairs of averages, ours and the t-test's, as text."""
    runs = np.array([run(policy_name, noise, means, horizon, seed) for seed in seeds], float)
    return Record(*(f"**{ours:.0%}** / {theirs:.0%}" for ours, theirs in runs.mean(axis=0).T))


def coverage(seeds):
    lines = [
        f"Each cell is **hbandit** / t-test, over {len(seeds)} runs (seeds {seeds[0]}–{seeds[-1]}).",
        "",
        "| Payoffs | Decisions | Means | Any interval ever misses | Ever a false winner "
        "| Intervals withheld | Withheld at the end |",
        "|---|--:|---|--:|--:|--:|--:|",
    ]
    for (name, (noise, horizon)), means in product(WORLDS.items(), (IDENTICAL, DIFFERENT)):
        found = rates("auto", noise, means, horizon, seeds)
        false = found.any_winner if means == IDENTICAL else found.wrong_winner
        cells = name, f"{horizon:,}", ", ".join(f"{mean:.3g}" for mean in means), found.missed, false
        lines.append(f"| {' | '.join([*cells, found.withheld, found.withheld_at_end])} |")
        print(lines[-1], flush=True)
    return lines


def evaluate(target, log):
    evaluator = Evaluator(target)
    for observation in log:
        evaluator.add(observation)
    return {estimate.estimator: estimate for estimate in evaluator.result().estimates}


def confounded_log(seed):
    """2,000 rounds of `segments`, giving each segment its own arm 70% of the time; and the arms' means."""
    rng, log, means = np.random.default_rng(seed), [], []
    for played in islice(create_scenario("segments", seed).rounds(rng), 2000):
        probabilities = 0.1 + 0.6 * (played.means == played.means.max())
        index = rng.choice(4, p=probabilities)
        log.append(Observation(played.offer, f"arm-{index}", played.payoffs[index], probabilities[index]))
        means.append(played.means)
    return log, np.mean(means, axis=0)


def open_bandit(folder):
    if folder is None:
        return "The Open Bandit check was not run: it needs `--data`."
    with (folder / "open-bandit-men.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    offer = Offer(sorted({row["item_id"] for row in rows}))
    log = [
        Observation(offer, row["item_id"], float(row["click"]), float(row["propensity_score"]))
        for row in rows
    ]
    largest = max(
        abs(evaluate(arm, log)["snips"].value - np.mean([row.payoff for row in log if row.arm == arm]))
        for arm in offer.arms.ids
    )
    return (
        f"On {len(log):,} real recommendations of {len(offer.arms)} items, the largest difference between an "
        f"item's `snips` estimate and its click rate is {largest:.0e}."
    )


def evaluation(seeds, folder):
    scores = {}
    for seed in seeds:
        log, means = confounded_log(seed)
        raw = np.mean([row.payoff for row in log if row.arm == "arm-0"])
        scores.setdefault(("one arm", "its raw mean"), []).append((raw - means[0], np.nan, np.nan))
        for name, target, truth in [
            ("one arm", "arm-0", means[0]),
            ("`uniform`", create_policy("uniform"), means.mean()),
        ]:
            for found in evaluate(target, log).values():
                low, high = found.interval or (np.nan, np.nan)
                score = found.value - truth, low <= truth <= high, high - low
                scores.setdefault((name, f"`{found.estimator}`"), []).append(score)
    rows = []
    for names, runs in scores.items():
        errors, covered, widths = np.array(runs, float).T
        interval = (
            ("–", "–")
            if np.isnan(covered).all()
            else (f"{covered.mean():.0%}", f"{np.nanmedian(widths):.2f}")
        )
        rows.append([*names, f"{errors.mean():+.3f}", f"{np.mean(errors**2) ** 0.5:.3f}", *interval])
    header = ["Target", "Estimator", "Mean error", "RMS error", "Interval shown and right", "Median width"]
    runs = f"Over {len(seeds)} logs (seeds {seeds[0]}–{seeds[-1]}):"
    return [runs, "", pages.table(header, rows), "", open_bandit(folder)]


def timing():
    rng, offer = np.random.default_rng(0), Offer([f"arm-{index}" for index in range(20)])
    summary, seen, first = Summary(Problem()), 0, None

    def read():
        findings = Findings(summary, uses_context=True, uses_features=True)
        return findings.arms, findings.winner, findings.lift, findings.warnings()

    lines = [
        "| Observations | Update | Reading | Reading, against the first row | Snapshot |",
        "|--:" * 5 + "|",
    ]
    for size in (10_000, 100_000, 1_000_000):
        drawn = zip(
            rng.integers(20, size=size - seen), pareto(rng, np.ones(size - seen)).tolist(), strict=True
        )
        observations = [Observation(offer, offer.arms.ids[index], payoff, 0.05) for index, payoff in drawn]
        started = perf_counter()
        for number, observation in enumerate(observations, seen):
            summary.update(observation, number)
        update, seen = (perf_counter() - started) / len(observations), size
        reading = min(repeat(read, number=1, repeat=10))
        first = first or reading
        stored = sum(array.nbytes for array in summary.snapshot().arrays.values())
        lines.append(
            f"| {size:,} | {1e6 * update:.1f} µs | {1e3 * reading:.1f} ms | {reading / first:.1f}× "
            f"| {stored / 1000:.0f} kB |"
        )
        print(lines[-1], flush=True)
    return [*lines, "", f"20 arms, in process, on {pages.machine()}."]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("section", choices=["coverage", "evaluation", "timing"])
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--data", type=Path, help="the folder that holds open-bandit-men.csv")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    sections = {
        "coverage": partial(coverage, seeds),
        "evaluation": partial(evaluation, seeds, options.data),
        "timing": timing,
    }
    pages.rewrite("benchmarks/results.md", options.section, "\n".join(sections[options.section]()))


if __name__ == "__main__":
    main()
