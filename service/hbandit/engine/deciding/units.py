"""Gives a select for a unit either that unit's earlier decision or its next turn.

Turns are unique in the database. Of two replicas that race, one starts again and finds the other's decision.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hbandit.contract.decisions import Selection
from hbandit.engine.deciding.drafts import Draft, stored_selection
from hbandit.engine.deciding.repeats import Repeats, UsedUp
from hbandit.store import decisions, experiments, units
from hbandit.store.database import Transaction
from hbandit.store.decisions import Decision


class Reused(NamedTuple):
    """An earlier decision. If it was deferred and this select is not, it still has to be activated."""

    answer: Selection
    needs_activation: bool


class _Latest(NamedTuple):
    answer: Selection
    turn: int
    active: bool
    age: float = 0
    takes_feedback: bool = True


async def take_turns(transaction: Transaction, drafts: Sequence[Draft]) -> dict[int, Reused | UsedUp]:
    """By their places, the drafts that are not to be stored. Each other new one of a unit gets its `turn`."""
    by_experiment: defaultdict[int, list[Draft]] = defaultdict(list)
    for draft in drafts:
        if draft.row["unit"] is not None:
            by_experiment[draft.key[0]].append(draft)
    if not by_experiment:
        return {}
    latest: dict[tuple[int, str], _Latest] = {}
    used_keys, repeats = set(), {}
    for experiment_id, own in by_experiment.items():
        ids = await units.latest(transaction, experiment_id, {(draft.row["unit"], None) for draft in own})
        repeats[experiment_id] = await Repeats.read(transaction, own[0].experiment, {unit for unit, _ in ids})
        explains = any(draft.explains for draft in own)
        wanted = {*ids.values(), *(draft.key[1] for draft in own)}
        stored = await decisions.by_ids(transaction, experiment_id, wanted, briefly=not explains)
        used_keys |= {(experiment_id, decision_id) for decision_id in stored}
        revise_seconds = own[0].experiment.feedback.revise_seconds
        latest |= {
            (experiment_id, unit): _latest_of(stored[key], revise_seconds)
            for (unit, _), key in ids.items()
            if key in stored
        }
    is_local = any(own[0].experiment.local for own in by_experiment.values())
    now = await experiments.now(transaction) if is_local else 0.0
    reused: dict[int, Reused | UsedUp] = {}
    for place, draft in enumerate(drafts):
        draft.row["turn"] = None
        # An id that is in use makes this a retry, which is answered as it was the first time.
        if draft.row["unit"] is not None and draft.key not in used_keys:
            unit = draft.key[0], draft.row["unit"]
            earlier = latest.get(unit)
            if earlier is not None and _still_holds(earlier, draft):
                answer: Selection = {**earlier.answer, "reused": True}
                if not draft.explains:
                    answer.pop("probabilities", None)
                    answer.pop("estimates", None)
                    answer.pop("reasons", None)
                reused[place] = Reused(answer, draft.row["active"] and not earlier.active)
                continue
            if used_up := repeats[draft.key[0]].admit(draft):
                reused[place] = used_up
                continue
            least = units.turn_at(now) if draft.experiment.local else 1
            draft.row["turn"] = max(least, 1 if earlier is None else earlier.turn + 1)
            latest[unit] = _Latest(draft.answer, draft.row["turn"], draft.row["active"])
        used_keys.add(draft.key)
    return reused


def _latest_of(stored: Decision, revise_seconds: float) -> _Latest:
    takes_feedback = stored.now < stored.closes_at + revise_seconds * stored.active
    answer = stored_selection(stored, explain=True)
    return _Latest(answer, stored.turn or 0, stored.active, stored.now - stored.decided_at, takes_feedback)


def _still_holds(earlier: _Latest, draft: Draft) -> bool:
    experiment = draft.experiment
    if not (draft.sticky_seconds and earlier.age < draft.sticky_seconds and earlier.takes_feedback):
        return False
    arms = [choice["arm"] for choice in earlier.answer["choices"]]
    in_control = earlier.answer.get("group") == "control"
    if experiment.control is not None and experiment.control.share == 1 and not in_control:
        return False
    if draft.ruled and any(arms[slot : slot + 1] != [arm] for slot, arm in draft.ruled.pins.items()):
        return False
    return len(arms) == len(draft.answer["choices"]) and all(
        arm in draft.arms.arms.index or (in_control and arm in draft.control_arms) for arm in arms
    )
