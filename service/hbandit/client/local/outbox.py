"""What a process has decided and reported, until the service has committed it."""

import logging
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, datetime
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple

import orjson

from hbandit.client.errors import HbanditError, InvalidRequest, from_problem
from hbandit.client.exchange import Request
from hbandit.client.steps import Steps
from hbandit.contract import limits

logger = logging.getLogger("hbandit.local")

_BATCH_BYTES = 4 * 2**20
_REPORTS_PER_DECISION, _FEWEST_REPORTS = 10, 10_000
# Feedback for a decision that was dropped before so many others ends as `unattributed`.
_REMEMBERED_LOSSES = 200_000


class _Item(NamedTuple):
    """`number` counts all items. A decision `inherited` from one set of `arms`."""

    number: int
    decision_id: str | None
    json: bytes
    arms: object = None
    inherited: tuple[bytes | None, ...] = ()


class Outbox:
    """Any thread may add. One caller at a time may `send`, and an item leaves only once it is answered."""

    def __init__(self, buffer: int, clock: Callable[[], float]) -> None:
        self.added = self.dropped = self.dropped_feedback = self.refused = 0
        self._buffer, self._clock = buffer, clock
        self._lock = Lock()
        self._decisions: deque[_Item] = deque()
        self._feedback: deque[_Item] = deque()
        self._activations: deque[_Item] = deque()
        # The ids of decisions that will not be logged, and in a tuple each unit whose latest is one.
        self._lost: OrderedDict[Hashable, None] = OrderedDict()
        self._last_time = 0.0
        self._batch_bytes = _BATCH_BYTES

    @property
    def buffered(self) -> int:
        return len(self._decisions)

    @property
    def is_filling(self) -> bool:
        return max(2 * len(self._decisions) / self._buffer, len(self._decisions) / limits.BATCH) >= 1

    def holds(self, through: int) -> bool:
        """Whether any of the first so many items is still here."""
        with self._lock:
            queues = self._decisions, self._feedback, self._activations
            return any(queue and queue[0].number <= through for queue in queues)

    def add_decision(self, body: dict[str, Any], arms: object, inherited: tuple[bytes | None, ...]) -> None:
        decision_id, unit = body["decision_id"], (body.get("unit"),)
        json = _encoded(body | {"decided_at": self._time()})
        if len(json) + sum(map(len, filter(None, inherited))) + len(inherited) > limits.BODY_BYTES - 100:
            raise InvalidRequest(f"arms: with their features, are over {limits.BODY_BYTES // 2**20} MiB")
        with self._lock:
            if len(self._decisions) >= self._buffer:
                self.dropped += 1
                self._lose(decision_id, unit)
                return
            self._lost.pop(decision_id, None)
            self._lost.pop(unit, None)
            self.added += 1
            self._decisions.append(_Item(self.added, decision_id, json, arms, inherited))

    def add_report(self, body: dict[str, Any]) -> bool:
        """Feedback or an activation. False if it is dropped."""
        decision_id, unit = body.get("decision_id"), body.get("unit")
        json = _encoded(body if unit is None else body | {"reported_at": self._time()})
        queue = self._feedback if "payoff" in body else self._activations
        with self._lock:
            is_full = len(queue) >= max(_REPORTS_PER_DECISION * self._buffer, _FEWEST_REPORTS)
            if is_full or (decision_id or (unit,)) in self._lost:
                self.dropped_feedback += 1
                return False
            self.added += 1
            queue.append(_Item(self.added, decision_id, json))
            return True

    def _time(self) -> datetime:
        """Each is later than the last, so that feedback by unit finds the decision that it followed."""
        with self._lock:
            now = self._clock()
            is_near = now <= self._last_time < now + limits.CLOCK_SECONDS
            self._last_time = now = self._last_time + 2e-6 if is_near else now
        return datetime.fromtimestamp(now, UTC)

    def _lose(self, *keys: Hashable) -> None:
        self._lost.update(dict.fromkeys(keys))
        while len(self._lost) > _REMEMBERED_LOSSES:
            self._lost.popitem(last=False)

    def send(self) -> Steps[None]:
        """One batch: the reports that wait for no decision of this process, or else decisions."""
        with self._lock:
            limit = self._decisions[0].number if self._decisions else self.added + 1
            ready = [each for each in (self._activations, self._feedback) if each and each[0].number < limit]
            queue = ready[0] if ready else self._decisions
            first = [item for item in islice(queue, limits.BATCH) if not ready or item.number < limit]
        items, inherited = self._fitting(first)
        wanted = [item for item in items if not ready or item.decision_id not in self._lost]
        request = self._request(queue, wanted, inherited)
        try:
            results = (yield request)["results"] if wanted else []
        except InvalidRequest as error:
            # A proxy may take less than the service does.
            if error.status == 413 and len(items) > 1:
                self._batch_bytes = sum(map(len, [*inherited, *(item.json for item in items)])) // 2
                return
            if error.status != 413 and error.code == "unexpected_answer":
                raise
            refusals: list[tuple[_Item, HbanditError]] = [(item, error) for item in wanted]
        else:
            answered = zip(wanted, results, strict=False)
            refusals = [(item, from_problem(each["error"])) for item, each in answered if "error" in each]
        for _, refusal in refusals:
            if (refusal.status or 0) >= 500:
                raise refusal
        with self._lock:
            for _ in items:
                queue.popleft()
            self.refused += len(refusals)
            self.dropped_feedback += len(items) - len(wanted)
            if not ready:
                self._lose(*(item.decision_id for item, _ in refusals))
        if refusals:
            (item, refusal), kind = refusals[0], "reports" if ready else "decisions"
            logger.warning(
                "the service refused %d %s, as %s: %s", len(refusals), kind, item.decision_id, refusal
            )

    def _fitting(self, items: list[_Item]) -> tuple[list[_Item], set[bytes]]:
        """As many of the first as make one request, and the arms that they inherit from."""
        table: set[Any] = {None}
        size, taken = 0, 0
        for item in items:
            new: set[Any] = set(item.inherited) - table
            size += len(item.json) + sum(map(len, new))
            is_over = size > self._batch_bytes or len(table) + len(new) > limits.ARMS
            if taken and (is_over or item.arms is not items[0].arms):
                break
            table |= new
            taken += 1
        return items[:taken], table - {None}

    def _request(self, queue: deque[_Item], items: list[_Item], inherited: set[bytes]) -> Request:
        listed = _listed(item.json for item in items)
        body = {"requests": [], "activations": listed} if queue is self._activations else {"requests": listed}
        if inherited:
            body["arms"] = _listed(inherited)
        path = "/feedback/batch" if queue is self._feedback else "/decisions/batch"
        return Request("POST", path, orjson.dumps(body), retries=0)


def _listed(texts: Iterable[bytes]) -> orjson.Fragment:
    return orjson.Fragment(b"[%b]" % b",".join(texts))


def _encoded(body: dict[str, Any]) -> bytes:
    try:
        # A copy, since orjson's own result may hold on to several times its length.
        return bytes(memoryview(orjson.dumps(body)))
    except TypeError as error:
        raise InvalidRequest(f"the request cannot be sent as JSON: {error}") from error
