"""How often a winner, a verdict or a guardrail's stop is false, and how soon a true one comes.

python -m benchmarks.winners false|traps|misleading|naming|guardrail|long [--runs N] [--first-seed N]

Each but `naming` rewrites its own section of docs/benchmarks/verdicts.md, unless `--only WORD` picks some
rows, or `--auto` has that policy play in place of the simple ones.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import logs, pages
from hbalgo import Observation, Offer, Problem, create_policy
from hbalgo.statistics import Guardrail, Summary, breached
from hbalgo.statistics.accumulate.groups import PAYOFF, Entry, GroupTotals
from hbalgo.statistics.infer.contrast import Contrast
from hbalgo.statistics.infer.guardrails import breach
from hbalgo.statistics.infer.log import Log
from hbalgo.statistics.infer.race import race
from hbalgo.statistics.infer.standings import Standings
from hbalgo.statistics.infer.values import Values
from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS

LOOK_EVERY = 50
# Feedback arrives in batches of this many decisions.
BATCH = 25
CONTROL_SHARE = 0.1
GRACE = 150
GUARDRAILS = [Guardrail("payoff")]


class World(NamedTuple):
    """`draw(rng, n)` gives (n, arms) payoffs. Segments and units take turns, decision by decision."""

    draw: Callable
    decisions: int
    best: int | None = None
    segments: int = 1
    units: bool = False


def times(n):
    return np.arange(n)[:, None]


def student(rng, n, arms=3):
    return rng.standard_t(3, (n, arms))


def clicks(rng, n, rates):
    return (rng.random((n, np.shape(rates)[-1])) < rates).astype(float)


def purchases(rng, n, rates, sigma=1.2):
    bought = clicks(rng, n, rates)
    return bought * rng.lognormal(np.log(30) - sigma**2 / 2, sigma, bought.shape)


def step(rng, n):
    return clicks(rng, n, np.where(times(n) < 600, 0.1, [0.3, 0.3]))


def market(rng, n):
    return rng.normal(0, 0.1, (n, 1)).cumsum(axis=0) + student(rng, n)


def daily(rng, n):
    return 3 * student(rng, n, 1)[np.arange(n) // 20] + student(rng, n)


def sale(rng, n):
    return purchases(rng, n, np.where((times(n) >= 500) & (times(n) < 2000), 0.21, [0.07] * 3), 0.8)


def novelty(rng, n):
    return clicks(rng, n, [0.12] * 3 * (0.3 + 2.7 * np.exp(-times(n) / 1000)))


def lottery(rng, n, size=50):
    return np.hstack([rng.normal(1, 1, (n, 1)), rng.normal(0, 1, (n, 1)) + size * clicks(rng, n, [1 / size])])


def returning(rng, n):
    return rng.normal(0, 3, (n // 10, 1))[np.arange(n) % (n // 10)] + rng.normal(size=(n, 3))


def segments(rng, n):
    """The first arm is far better for those who pay little, and a little worse for those who pay much."""
    return np.array([[2, 0], [5, 5.1]])[np.arange(n) % 2] + rng.normal(size=(n, 2))


def reversal(rng, n):
    return np.where(times(n) < n // 2, [5, 4, 3, 2, 1], [1, 2, 3, 4, 5]) + student(rng, n, 5)


WITHOUT_A_WINNER = {
    "Gaussian, two arms": World(lambda rng, n: rng.normal(size=(n, 2)), 2500),
    "Clicks that go from 10% to 30%, two arms": World(step, 3000),
    "`market`": World(market, 2500),
    "`daily`": World(daily, 2500),
    "`sale`": World(sale, 2500),
    "`novelty`": World(novelty, 2500),
    "Pareto 1.5": World(lambda rng, n: 1 + rng.pareto(1.5, (n, 3)), 2500),
    "0.5% purchases": World(lambda rng, n: purchases(rng, n, [0.005] * 3), 10_000),
    "A jackpot of 50 on one of two arms": World(lottery, 2500),
    "A jackpot of 500 on one of two arms": World(partial(lottery, size=500), 2500),
    "Units that return ten times": World(returning, 2500, units=True),
}
WITH_A_TRAP = {
    "Two segments, one undecided": World(segments, 3000, best=0, segments=2),
    "`reversal`": World(reversal, 3000, best=4),
}
WITH_A_WINNER = {
    "Gaussian, means 1, 1.2, 1.5": World(lambda rng, n: rng.normal([1, 1.2, 1.5], 1, (n, 3)), 20_000, 2),
    "Clicks .10, .11, .13": World(lambda rng, n: clicks(rng, n, [0.1, 0.11, 0.13]), 60_000, 2),
    "Purchases .05, .06, .08": World(lambda rng, n: purchases(rng, n, [0.05, 0.06, 0.08]), 100_000, 2),
}
# Each has a standard deviation of 1.
NOISES = {
    "Gaussian": lambda rng, n: rng.normal(size=n),
    "Student-t(3)": lambda rng, n: rng.standard_t(3, n) / 3**0.5,
    "Log-normal, σ = 1": lambda rng, n: rng.lognormal(size=n) / (np.e**2 - np.e) ** 0.5,
}


class Greedy:
    """Chooses the best mean so far in each context, but for a `floor` that it spreads evenly."""

    def __init__(self, problem, floor):
        self._floor, self._sums = floor, defaultdict(lambda: np.zeros((2, len(problem.arms))))

    def probabilities(self, offer, rng):
        counts, totals = self._sums[id(offer)]
        floor = self._floor if counts.min() >= 10 else 1
        return logs.favouring((totals / counts.clip(1)).argmax(), len(counts), floor)

    def update(self, observation):
        self._sums[id(observation.offer)][:, observation.index] += 1, observation.payoff


def simple(problem, seed):
    return Greedy(problem, 1 if seed % 2 else 0.1)


def auto(problem, seed, aim=None):
    return create_policy("auto", problem, aim=aim or ("prove" if seed % 2 else "earn"))


def looks(world, seed, player, share=0.0):
    """Plays the world, and yields the number of decisions and the summary at each look.

    The control plays the first arm.
    """
    rng = np.random.default_rng(seed)
    payoffs = world.draw(rng, world.decisions).tolist()
    arms = [str(index) for index in range(len(payoffs[0]))]
    problem = Problem(arms=arms)
    contexts = [{"segment": str(index)} for index in range(world.segments)] if world.segments > 1 else [None]
    offers = [Offer(problem.arms, context) for context in contexts]
    policy, summary = player(problem, seed), Summary(problem)
    people = world.decisions // 10 if world.units else world.decisions
    in_control = (rng.random(people) < share).tolist()
    for end in range(BATCH, world.decisions + 1, BATCH):
        chances = np.array([policy.probabilities(offer, rng) for offer in offers]).clip(max=1)
        numbers = np.arange(end - BATCH, end)
        chances = chances[numbers % world.segments]
        chosen = (chances.cumsum(axis=1)[:, :-1] <= rng.random((BATCH, 1))).sum(axis=1)
        for number, index, chance in zip(numbers.tolist(), chosen.tolist(), chances.tolist(), strict=True):
            unit = f"{seed}-{number % people}" if world.units else None
            if in_control[number % people]:
                summary.update_control(payoffs[number][0], number, control_share=share, unit=unit)
                continue
            offer, payoff = offers[number % world.segments], payoffs[number][index]
            observation = Observation(offer, arms[index], payoff, chance[index], decided_at=number)
            policy.update(observation)
            summary.update(observation, number, control_share=share, unit=unit)
        if end % LOOK_EVERY == 0:
            yield end, summary


def winner(summary):
    """That of a full reading, which is skipped while chance alone leaves some gap open."""
    log = Log(summary, uses_context=True, uses_features=True, listed=())
    arms = log.digest.arms
    if len(arms) < len(summary.problem.arms) or log.digest.counts[1:].min() < FEWEST_OBSERVATIONS:
        return None
    gaps = race(log.pairs, arms, 1).gaps
    if (gaps.values < 2.5 * gaps.errors).any():
        return None
    named = Standings(log, Values(log)).winner
    return named and int(named)


def false_alarms(world, seed, player=simple):
    """Whether a run with equal groups ever named a winner, gave a verdict, and stopped."""
    named = judged = stopped = False
    for _, summary in looks(world, seed, player, CONTROL_SHARE):
        named = named or winner(summary) is not None
        versus = Contrast(summary.groups).versus(PAYOFF, "maximize")
        verdict = versus and versus.verdict
        judged = judged or bool(verdict)
        stopped = stopped or bool(breached(summary, GUARDRAILS))
    return named, judged, stopped


def wrong_winners(world, seed, player=simple):
    """After how many decisions a wrong arm was last named, or 0. A reversal's count from the middle."""
    start = 0 if world.segments > 1 else world.decisions // 2
    named = ((end, winner(summary)) for end, summary in looks(world, seed, player) if end > start)
    return max((end - start for end, arm in named if arm not in (None, world.best)), default=0)


def first_winner(world, seed, player):
    """When a winner was first named, and whether it was right."""
    for end, summary in looks(world, seed, player):
        if (named := winner(summary)) is not None:
            return end, named == world.best
    return np.inf, False


def first_stop(noise, seed, leads, look_every=LOOK_EVERY):
    """After how many decisions a guardrail stops a policy that is ahead of the control by `leads` at each."""
    rng, groups = np.random.default_rng(seed), GroupTotals()
    in_policy = rng.random(len(leads)) >= CONTROL_SHARE
    payoffs = noise(rng, len(leads)) + leads * in_policy
    for number, (group, payoff) in enumerate(zip(in_policy.tolist(), payoffs.tolist(), strict=True), 1):
        groups.add(Entry(group, CONTROL_SHARE, 0, None, None, [(PAYOFF, payoff)]), number)
        if number % look_every == 0 and breach(groups, PAYOFF, GUARDRAILS[0]):
            return number
    return np.inf


def delay_of_stop(noise, seed, good):
    """The policy is half a standard deviation better for `good` decisions, and then as much worse."""
    return first_stop(noise, seed, np.repeat([0.5, -0.5], [good, 5000])) - good


def median(decisions):
    middle = np.quantile(decisions, 0.5, method="lower")
    return f"{middle:,.0f}" if np.isfinite(middle) else "never"


def false_rows(seeds, wanted, player):
    yield ["World", "Decisions", "`winner`", "`verdict`", "Guardrail's stop"]
    for name, world in wanted(WITHOUT_A_WINNER):
        shares = np.mean([false_alarms(world, seed, player) for seed in seeds], axis=0)
        yield [name, f"{world.decisions:,}", *(f"{share:.1%}" for share in shares)]


def trap_rows(seeds, wanted, player):
    yield ["World", "Ever a wrong winner", f"Still after {GRACE} decisions", "Last, in any run, after"]
    for name, world in wanted(WITH_A_TRAP):
        lasts = np.array([wrong_winners(world, seed, player) for seed in seeds])
        yield [name, f"{np.mean(lasts > 0):.1%}", f"{np.mean(lasts >= GRACE):.1%}", f"{lasts.max():,}"]


def naming_rows(seeds, wanted):
    yield ["Payoffs", "At most", "`aim`", "Right winner", "Wrong winner", "Median decisions", "Runs"]
    cases = {f"{name} {aim}": (name, aim) for name in WITH_A_WINNER for aim in ("prove", "earn")}
    for _, (name, aim) in wanted(cases):
        world = WITH_A_WINNER[name]
        # Only proving in the first world is quick.
        played = seeds if aim == "prove" and world.decisions <= 20_000 else seeds[: max(len(seeds) // 16, 1)]
        ends, right = np.array([first_winner(world, seed, partial(auto, aim=aim)) for seed in played]).T
        wrong = np.isfinite(ends).mean() - right.mean()
        shares = f"{right.mean():.1%}", f"{wrong:.1%}"
        yield [name, f"{world.decisions:,}", f"`{aim}`", *shares, median(ends), str(len(played))]


def guardrail_rows(seeds, wanted):
    yield ["Noise", "Good decisions first", "Stopped within 1,500 more", "Median decisions", "Latest"]
    for name, noise in wanted(NOISES):
        for good in (0, 3000):
            delays = np.array([delay_of_stop(noise, seed, good) for seed in seeds])
            yield [
                name,
                f"{good:,}",
                f"{np.mean(delays <= 1500):.1%}",
                median(delays),
                f"{delays.max():,.0f}",
            ]


def long_rows(seeds, wanted):
    yield ["Decisions", "A look after every", "Stopped", "Runs"]
    cases = {"20,000": (20_000, 250, seeds), "1,000,000": (10**6, 1000, seeds[: max(len(seeds) // 5, 1)])}
    for name, (decisions, look_every, played) in wanted(cases):
        noise = NOISES["Log-normal, σ = 1"]
        stops = [first_stop(noise, seed, np.zeros(decisions), look_every) for seed in played]
        yield [name, f"{look_every:,}", f"{np.isfinite(stops).mean():.1%}", str(len(played))]


def misleading_rows(seeds, wanted):
    yield ["Log", "Counted", "Runs"]
    for name, (counted, happens) in wanted(logs.CASES):
        yield [name, counted, f"{np.mean([happens(np.random.default_rng(seed)) for seed in seeds]):.1%}"]


def main():
    sections = {
        "false": lambda *given: false_rows(*given, auto if options.auto else simple),
        "traps": lambda *given: trap_rows(*given, auto if options.auto else simple),
        "misleading": misleading_rows,
        "naming": naming_rows,
        "guardrail": guardrail_rows,
        "long": long_rows,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("section", choices=list(sections))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="", help="print just the rows that have this in their name")
    parser.add_argument("--auto", action="store_true", help="for false and traps: just print, under `auto`")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)

    def wanted(cases):
        return [(name, case) for name, case in cases.items() if options.only in name]

    rows = []
    for row in sections[options.section](seeds, wanted):
        print(" | ".join(row), flush=True)
        rows.append(row)
    if not (options.only or options.auto or options.section == "naming"):
        runs = f"Over {len(seeds)} runs from seed {seeds[0]}:"
        if options.section == "long":
            runs = f"From seed {seeds[0]}:"
        pages.rewrite(
            "benchmarks/verdicts.md", options.section, f"{runs}\n\n{pages.table(rows[0], rows[1:])}"
        )


if __name__ == "__main__":
    main()
