"""What `auto` knows, and what a refit does: mean = chance × size, each a regression on the same rows."""

import sys
from dataclasses import dataclass, field, replace

import numpy as np

from hbalgo.auto import constants as c
from hbalgo.auto.arrays import between, padded, quantile
from hbalgo.auto.chance import Chance
from hbalgo.auto.design import Design
from hbalgo.auto.explore import Exploration
from hbalgo.auto.hope import Hope
from hbalgo.auto.inherited import Inherited
from hbalgo.auto.kernel import Kernel
from hbalgo.auto.load import Load
from hbalgo.auto.pending import Pending
from hbalgo.auto.regression import Batch
from hbalgo.auto.scorer import Scorer
from hbalgo.auto.size import Size
from hbalgo.auto.terms import BARE_ID
from hbalgo.auto.window import Window
from hbalgo.offer import Floats

# For so many observations after a sudden fall, half of the traffic is spread evenly.
_AFTER_A_FALL = 40


@dataclass
class Model:
    """The parts, and when they learn.

    Attributes:
        sign: multiplies a payoff so that more is better.
        fitted, due: how many observations the last refit saw, and at how many the next comes.
        remembered: how many of them count, after forgetting.
        latest: the time of the latest decision.
        low, lows, fell: a payoff that few are worse than, the share of the very latest that are, and the
            observation at which most last were.
        next_kernel: at how many contexts the kernel is fitted anew.
        personal: whether the context or the features decide which arm leads.
        converted: whether it began as a snapshot of an earlier design.
    """

    sign: float = 1.0
    design: Design = field(default_factory=Design)
    chance: Chance = field(default_factory=Chance)
    size: Size = field(default_factory=Size)
    hope: Hope = field(default_factory=Hope)
    load: Load = field(default_factory=Load)
    inherited: Inherited = field(default_factory=Inherited)
    fitted: int = 0
    due: int = 0
    remembered: float = 0.0
    latest: float = -sys.float_info.max
    low: float = -sys.float_info.max
    lows: float = 0.0
    fell: int = -c.WINDOW
    next_kernel: int = 24
    personal: bool = False
    converted: bool = False

    def watch(self, payoff: float, number: int) -> None:
        """While the leader has nearly all the traffic, only more for the others can show whose fall it is."""
        self.lows += ((self.sign * payoff < self.low) - self.lows) / 4
        if self.lows > 0.7 and number > self.fell + c.WINDOW // 2:
            self.fell = self.due = number

    def refit(self, pending: Pending, half_life: float | None) -> None:
        numbers = self.fitted + 1 + np.arange(len(pending.arms))
        width, owners = len(self.design.columns), len(self.design.owned)
        rows, pairs = self.design.rows(pending, numbers, self.chance.window.keys)
        self.fitted, columns = int(numbers[-1]), self.design.columns
        if len(columns) > width or len(self.design.owned) > owners:
            # Nothing would revise the sparse terms that stood in for a new column or own regression.
            for part in (self.chance, self.size):
                part.sparse.remove(columns.labels[width:, 0], columns.labels[self.design.owned[owners:], 0])
        if half_life:
            factor = 0.5 ** min(len(rows) / half_life, 60)
            self.chance.fade(factor)
            self.size.fade(factor)
            self.remembered *= factor
            rows.fades = 0.5 ** np.minimum((self.fitted - numbers) / half_life, 60)
        self.remembered += float(rows.fades.sum())
        if len(self.design.owned) and self.next_kernel <= self.design.contexts <= c.WINDOW:
            self._renew_kernel(rows)
        for window in (self.chance.window, self.size.window):
            window.owners = np.where(window.owners < 0, self.design.owners()[window.ids], window.owners)
        paid, (distances, shortfalls) = rows.payoffs != 0, np.zeros((2, len(rows)))
        sizes, none = rows[paid], np.zeros(0)
        self.chance.learn(Batch(rows, pairs, none), columns)
        if paid.any():
            self._choose_link(sizes.payoffs)
            batch = Batch(
                sizes, pairs and pairs.of_rows(paid), self.design.proportional() if self.size.link else none
            )
            distances[paid] = self.size.learn(batch, columns) * self.sign
            if not self.size.link:
                usual = quantile(self.size.window.payoffs, 0.5)
                shortfalls[paid] = self.sign * (usual - sizes.payoffs) / self.size.noise**0.5
        self.hope.revise(rows, np.where(pending.numbers[:, 2] < 2 * c.FOLLOW_UP, distances, 0), shortfalls)
        window = self.chance.window
        # Where the context or the features pick the arm, one that is played more widely pays less anyway.
        self.personal = max(part.personal(columns) for part in (self.chance, self.size)) > 0.25
        if not self.personal:
            self.load.revise(window, len(rows), self.sign)
        else:
            self.load = Load()
        if len(window) >= 2 * _AFTER_A_FALL:
            self.low = quantile(self.sign * window.payoffs, 0.05)
        self.due = self.fitted + self.interval()

    def interval(self) -> int:
        """A share of the observations remembered, and twice that for a model that is slow to refit."""
        usual = min(self.remembered * c.REFIT_SHARE, c.REFIT_INTERVAL)
        if len(self.design.columns) + len(self.design.kernel) > c.FEATURE_COLUMNS:
            usual *= 2
        if self.fitted < self.fell + 2 * _AFTER_A_FALL or len(self.load.shares):
            usual = min(usual, c.REFIT_INTERVAL / 8)
        return int(max(usual, 1 if self.fitted < 32 else 4))

    def _choose_link(self, new: Floats) -> None:
        """Where many payoffs are 0 and the others have one sign, they are purchases: effects multiply."""
        size, payoffs = self.size, self.chance.window.payoffs
        lean = float(np.sign(np.append(size.window.payoffs, new)).mean())
        link = size.link if size.link * lean > 0.5 else 0
        if (
            abs(lean) > 0.8
            and np.count_nonzero(payoffs) < 0.8 * len(payoffs)
            and not (self.converted and size.varies)
        ):
            link = int(np.sign(lean))
        if link != size.link:
            kept = replace(size.window, own=np.zeros(len(size.window)), offsets=np.zeros(len(size.window)))
            self.size = Size(window=kept, count=size.count, link=link)

    def _renew_kernel(self, new: Window) -> None:
        """Each time the contexts have doubled, while the windows still hold them all."""
        design, parts = self.design, (self.chance, self.size)
        before, used = len(design.kernel), design.columns.of_context
        self.next_kernel = max(2 * self.next_kernel, design.contexts + 1)
        design.kernel = Kernel.fitted((self.chance.window + new).x[-design.contexts :, used])
        for rows in (new, *(part.window for part in parts)):
            rows.x = padded(rows.x, len(rows), len(design.columns))
            rows.phi = design.kernel.features(rows.x[:, used])
        for part in parts:
            part.own.renew(before, len(design.kernel), part.window)
            part.shared.widen(len(design.columns))

    @property
    def _paying_is_good(self) -> float:
        """1 if a payoff that is not 0 is usually better than none, and -1 if it is worse."""
        return self.sign * float(np.sign(self.size.link or self.size.level))

    def _follow_ups(self, even: float) -> Floats:
        """(D + 1,) A bare id's even share grows with the odds that it has improved."""
        size, columns = self.size, self.design.columns
        bare = np.append(columns.labels[:, 2] == BARE_ID, False)
        bought = 1.0 * self.hope.hopeful(bare & (size.varies and self._paying_is_good > 0))
        if not self.personal:
            share = bare * even / max(bare.sum(), 1)
            for part, better in ((self.chance, self._paying_is_good), (size, self.sign * (size.link or 1))):
                evidence = padded(part.change.evidence[int(better < 0)], len(bought))
                bought += share * np.expm1(1.5 * evidence)
        return between(bought.astype(np.float64), 0, c.FOLLOW_UP)

    def scorer(self, *, proving: bool, least: float | None) -> Scorer:
        design, chance, size, width = self.design, self.chance, self.size, len(self.design.columns)
        even = 0.5 if self.fitted < self.fell + _AFTER_A_FALL else c.LEAST_EVEN_SHARE
        bare = max(even, min(c.EVEN_SHARE / max(self.remembered, 1) ** 0.5, 1))
        optimism = chance.optimistic * c.OPTIMISM * (len(design.owned) > 1)
        split = self.load.shares
        tail, tails = size.tail_effects(width, self.sign)
        return Scorer(
            numbers=design.numbers,
            columns=design.columns,
            kernel=design.kernel,
            inherited=self.inherited,
            owners=design.owners(),
            chance=chance.posterior(design.columns),
            size=size.posterior(design.columns),
            sign=self.sign,
            link=size.link,
            tail=tail,
            tails=np.append(tails, 0),
            optimism=self._paying_is_good * optimism,
            trust=c.SCORE_PAYOFFS / (c.SCORE_PAYOFFS + size.count),
            few=design.few,
            exploration=Exploration(
                proving=proving,
                least=-1.0 if least is None else least,
                even_shares=np.array([even, bare]),
                variance_shares=np.array(
                    [
                        c.SHARED_VARIANCE,
                        c.SHARED_VARIANCE if self.personal or (optimism and chance.varies) else 1,
                    ]
                ),
                follow_ups=self._follow_ups(bare),
                split=padded(split, width + 1) if len(split) else split,
            ),
        )
