"""Select and feedback with no network."""

import logging
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from threading import Lock
from time import monotonic
from typing import Any

import numpy as np
import orjson

from hbalgo import InvalidInput, Offer, create_policy, decision_rng
from hbalgo.groups import control_arms, is_in_control
from hbalgo.reasoning import reasoning_of
from hbalgo.rules import Governor, decide
from hbalgo.rules.drawing import check_pins
from hbandit.client.arguments import by_arm, fallback_choices, feedback_body, given, pins_body
from hbandit.client.errors import Conflict, HbanditError, InvalidRequest, NotFound, Unauthorized, Unavailable
from hbandit.client.local import checks
from hbandit.client.local.following import Follower, Published
from hbandit.client.local.offers import Named
from hbandit.client.local.outbox import Outbox
from hbandit.client.shapes import Arms, Choice, Decision, Id, LocalOutcome, NamedFeatures
from hbandit.contract import limits
from hbandit.ids import new_id

logger = logging.getLogger("hbandit.local")

# So many decisions are remembered, to answer a retry and to check the arm of feedback.
_RECENT = 10_000
# Unlike None, which is a fallback's decision id.
_LEFT_OUT: Any = ...


class Decider:
    """Any thread may call its methods."""

    def __init__(self, experiment: str, follower: Follower, buffer: int, max_age_seconds: float) -> None:
        self.outbox = Outbox(buffer, follower.now)
        self._experiment, self._follower, self._max_age_seconds = experiment, follower, max_age_seconds
        # Seeded by the operating system, so that processes never repeat each other's draws.
        self._unseeded = np.random.default_rng()
        self._recent: OrderedDict[str, tuple[int, Decision]] = OrderedDict()
        self._lock = Lock()
        self._failed_scorer = ""
        self._governor = Governor([])

    def select(
        self,
        arms: "Arms | None" = None,
        context: NamedFeatures | None = None,
        *,
        scores: Mapping[Any, float] | None = None,
        decision_id: Id | None = None,
        count: int = 1,
        explain: bool = False,
        defer: bool = False,
        unit: Id | None = None,
        control_arm: Id | Sequence[Id] | None = None,
        pins: Mapping[Any, Id] | None = None,
        fallback: Id | Sequence[Id] | None = None,
        timeout: float | None = None,
    ) -> Decision:
        """As `Client.select`, with no network. It is durable once flushed, and not when it is returned.

        `fallback` serves while there is no scorer that may be used. `timeout` is not needed.
        """
        published, error = self._follower.published, self._follower.error
        if published is None or (isinstance(error, NotFound | Unauthorized) and _is_hbandits(error)):
            error = error or Unavailable("the first scorer has not arrived yet", "no_scorer")
            if fallback is None:
                raise type(error)(error.detail, error.code, error.status)
            return Decision(None, fallback_choices(fallback), error=error)
        if control_arm is not None:
            is_list = not isinstance(control_arm, str) and hasattr(control_arm, "__len__")
            listed: Any = control_arm if is_list else [control_arm]
            ids = checks.checked_ids(listed, "control_arm", limits.COUNT)
            control_arm = (ids or None) if is_list else ids[0]
        try:
            named, offer = _offer(published, arms, context, scores, pins)
            asked = given(
                experiment=self._experiment,
                arms=None if arms is None else named.sent,
                scores=offer.scores or None,
                context=offer.context or None,
                count=checks.checked_count(count),
                unit=checks.checked_id(unit, "unit"),
                control_arm=control_arm,
                pins=pins_body(offer.pins),
            )
            own_id = checks.checked_id(decision_id, "decision_id")
            decision, more = self._decide(published, offer, own_id or new_id(), asked, explain)
        except InvalidInput as refusal:
            raise InvalidRequest(str(refusal)) from None
        made = given(
            decision_id=decision.decision_id,
            scorer=published.name,
            choices=decision.choices,
            default_arms=named.sent if arms is None and not offer.scores else None,
            group=decision.group,
            broke=decision.broke or None,
            **more,
            defer=bool(defer) or None,
        )
        fingerprint = 0 if own_id is None else _fingerprint(asked)
        brief = (
            Decision(decision.decision_id, decision.choices, group=decision.group, broke=decision.broke)
            if explain
            else decision
        )
        with self._lock:
            if own_id is not None and own_id in self._recent:
                return self._retried(own_id, fingerprint, decision)
            self.outbox.add_decision(asked | made, published.arms, named.inherited)
            self._recent[made["decision_id"]] = fingerprint, brief
            if len(self._recent) > _RECENT:
                self._recent.popitem(last=False)
        return decision

    def _decide(
        self, published: Published, offer: Offer, decision_id: str, asked: dict[str, Any], explain: bool
    ) -> tuple[Decision, dict[str, Any]]:
        """With what else the service is told of it."""
        policy, control, count = published.policy, published.control, asked["count"]
        policy.check_offer(offer)
        if offer.pins:
            check_pins(offer, count)
        is_stale = control is not None and monotonic() > self._follower.confirmed_at + self._max_age_seconds
        if control is not None and (
            is_stale or is_in_control(self._experiment, control["share"], asked.get("unit"), decision_id)
        ):
            usual = control_arms(asked.get("control_arm", control["arm"]), offer, count)
            shown = dict.fromkeys(offer.arms.ids, 0.0) | {usual[0]: 1.0} if explain else None
            choices = tuple(Choice(arm, 1.0) for arm in usual)
            return Decision(decision_id, choices, shown, group="control"), {"stale": is_stale or None}
        rng = self._unseeded if published.seed is None else decision_rng(published.seed, decision_id)
        governor = self._governor_of(published) if published.rules else None
        try:
            drawn, first, broke, survival, _ = decide(policy, offer, count, rng, governor)
            if not all(choice.probability >= limits.LEAST_PROBABILITY for choice in drawn):
                raise ArithmeticError("a probability is not a positive number")
            reasoning = reasoning_of(policy, offer, drawn[0].arm) if explain else {}
        except InvalidInput:
            raise
        except Exception:
            if self._failed_scorer != published.name:
                self._failed_scorer = published.name
                logger.exception("the policy failed on an offer, whose arms were treated alike")
            drawn, first, broke, survival, _ = decide(create_policy("uniform"), offer, count, rng, governor)
            reasoning = {}
        decision = Decision(
            decision_id,
            tuple(Choice(choice.arm, choice.probability) for choice in drawn),
            dict(zip(offer.arms.ids, first.tolist(), strict=True)) if explain else None,
            group=None if control is None else "policy",
            broke=tuple(broke),
            **reasoning,
        )
        return decision, {"survival": survival or None}

    def _governor_of(self, published: Published) -> Governor:
        if (governor := self._governor).rules is not published.rules:
            if governor.rules != published.rules:
                governor = self._governor = Governor(list(published.rules))
            governor.follow(published.guidance)
            governor.rules = published.rules
        return governor

    def _retried(self, decision_id: str, fingerprint: int, again: Decision) -> Decision:
        known, earlier = self._recent[decision_id]
        if known != fingerprint:
            raise Conflict(
                f"decision_id: {decision_id!r} was used with other arms, scores, context, count or unit; "
                "use a new id",
                "decision_conflict",
            )
        return replace(again, choices=earlier.choices, group=earlier.group, broke=earlier.broke)

    def feedback(
        self,
        decision_id: Id | None = _LEFT_OUT,
        payoff: float | None = None,
        *,
        arm: Id | None = None,
        feedback_id: Id | None = None,
        unit: Id | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> LocalOutcome:
        """Queue the payoff of a decision, made by any process, or of a unit's latest one.

        It is `skipped` for a fallback, and for a decision that was dropped.
        """
        if decision_id is None and unit is None:
            return "skipped"
        key = None if decision_id is _LEFT_OUT else checks.checked_id(decision_id, "decision_id")
        if (key is None) == (unit is None):
            raise InvalidRequest("decision_id: give either it or `unit`")
        body = {
            "experiment": self._experiment,
            "decision_id": key,
            "unit": checks.checked_id(unit, "unit"),
            "payoff": checks.checked_payoff(payoff, "payoff"),
            "arm": checks.checked_id(arm, "arm"),
            "feedback_id": checks.checked_id(feedback_id, "feedback_id"),
            "metrics": checks.checked_metrics(metrics),
        }
        if (known := self._recent.get(key or "")) is not None:
            chosen = known[1].arms
            if len(chosen) > 1 if arm is None else body["arm"] not in chosen:
                raise InvalidRequest(
                    f"arm: must be one that this decision chose: {', '.join(map(repr, chosen))}"
                )
        return "queued" if self.outbox.add_report(feedback_body(body)) else "skipped"

    def activate(self, decision_id: Id | None) -> LocalOutcome:
        """Queue the news that a deferred decision was shown."""
        body = {"experiment": self._experiment, "decision_id": checks.checked_id(decision_id, "decision_id")}
        return "queued" if decision_id is not None and self.outbox.add_report(body) else "skipped"


def _is_hbandits(error: HbanditError) -> bool:
    """A proxy may answer 404 while the service is away."""
    return error.code != "unexpected_answer"


def _offer(published: Published, arms: Any, context: Any, scores: Any, pins: Any) -> tuple[Named, Offer]:
    if scores is not None:
        if not hasattr(scores, "items"):
            raise InvalidRequest("scores: must map each arm's id to a number")
        if type(scores) is not dict or set(map(type, scores)) != {str}:
            scores = by_arm(scores)
    if arms is not None:
        named = published.arms.as_sent(arms)
    elif scores is None:
        named = published.arms.by_default()
    elif scores:
        named = published.arms.by_ids(checks.checked_ids(scores, "scores", limits.ARMS))
    else:
        raise InvalidRequest("scores: must not be empty, since without `arms` its keys are the offer")
    offer = Offer(named.arms, None, scores, None if pins is None else _by_slot(pins))
    if context is not None:
        offer.context = checks.checked_named(context, "context")
    return named, offer


def _by_slot(pins: Any) -> dict[Any, Any]:
    """`Offer` refuses what is no slot."""
    return {
        int(slot) if slot.isdecimal() else slot: checks.checked_id(arm, "pins")
        for slot, arm in (pins_body(pins) or {}).items()
    }


def _fingerprint(asked: Mapping[str, Any]) -> int:
    # The outbox refuses what is no JSON.
    with suppress(TypeError):
        return hash(orjson.dumps(asked, option=orjson.OPT_SORT_KEYS))
    return 0
