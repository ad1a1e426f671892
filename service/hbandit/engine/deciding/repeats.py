"""`per_unit`. A draft is drawn as if its unit had used up no arm, and drawn again if it has.

What a unit has had is read after its latest turn, so a decision that commits in between takes the same
turn, and one of the two starts again.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple, Self

import orjson

from hbalgo.rules.governor import Use
from hbandit.engine.deciding.drafts import Draft
from hbandit.engine.experiments.experiment import Experiment
from hbandit.store import books, experiments
from hbandit.store.database import Transaction


class UsedUp(NamedTuple):
    """Nothing was stored: draw again without these offered arms, by the index of the rule that bars them."""

    arms: Mapping[int, frozenset[str]]


class Repeats:
    """How often some units have had each arm, in the period of each rule."""

    def __init__(self, experiment: Experiment) -> None:
        self._stamp = experiment.stamp
        self._rules = {index: rule for index, rule in enumerate(experiment.rules) if rule.per_unit}
        self._counts: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)

    @classmethod
    async def read(cls, transaction: Transaction, experiment: Experiment, units: Collection[str]) -> Self:
        self = cls(experiment)
        if self._rules and units:
            now = await experiments.now(transaction)
            starts = {index: rule.period_at(now)[0] for index, rule in self._rules.items()}
            for unit, time, choices in await books.had(
                transaction, experiment.id, units, min(starts.values())
            ):
                for index, start in starts.items():
                    if time >= start:
                        self._counts[unit, index].update(arm for arm, _ in orjson.loads(choices))
        return self

    def admit(self, draft: Draft) -> UsedUp | None:
        """Counts a draft that was drawn without just the arms that its unit has used up."""
        # The commit refuses a draft from before a change, and starts again.
        if (
            not (self._rules and draft.ruled and draft.ruled.governor)
            or draft.experiment.stamp != self._stamp
        ):
            return None
        counts = {index: self._counts[draft.row["unit"], index] for index in self._rules}
        offered, used_up = draft.arms.arms.index, {}
        for index, own in counts.items():
            most = self._rules[index].per_unit or 0
            if arms := frozenset(arm for arm, count in own.items() if count >= most and arm in offered):
                used_up[index] = arms
        if used_up != draft.ruled.used_up:
            return UsedUp(used_up)
        chosen = [choice["arm"] for choice in draft.answer["choices"]]
        for own in counts.values():
            own.update(chosen)
        uses = {index: Use(1, max(map(own.__getitem__, chosen))) for index, own in counts.items()}
        draft.ruled.governor.count(uses, draft.answer.get("broke", ()))
        return None
