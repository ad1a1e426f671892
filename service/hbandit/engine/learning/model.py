"""A learner, with the place in the log that it has reached."""

from dataclasses import dataclass, field
from time import thread_time
from typing import Generic, NamedTuple, Protocol, TypeVar

from hbalgo import Snapshot
from hbandit.store.snapshots import Entry, Kind, ModelName, SnapshotRow

# A cold replica replays about this much, at most, after its snapshot.
_REPLAY_SECONDS = 1.0
# Roughly what unpacking an arm set and deriving its features costs for each byte of its JSON.
_SECONDS_PER_BYTE = 50e-9


class Learner(Protocol):
    def snapshot(self) -> Snapshot: ...
    def restore(self, snapshot: Snapshot) -> None: ...


L = TypeVar("L", bound=Learner)


class Taken(NamedTuple):
    """A snapshot that is not yet stored."""

    entry: Entry
    snapshot: Snapshot
    log_checksum: int

    def packed(self) -> SnapshotRow:
        return SnapshotRow.pack(self.snapshot, self.entry.position, self.log_checksum)


@dataclass
class ReplayCost:
    """What it would take to learn the observations since the last snapshot again."""

    seconds: float = 0.0
    rows: int = 0
    snapshot_seconds: float = 0.0
    arm_sets: set[bytes] = field(default_factory=set)

    def add_arm_set(self, digest: bytes, json_bytes: int) -> None:
        """For a set that was at hand here, but that a replay would have to unpack."""
        if digest not in self.arm_sets:
            self.arm_sets.add(digest)
            self.seconds += json_bytes * _SECONDS_PER_BYTE

    @property
    def is_high(self) -> bool:
        return self.seconds > max(_REPLAY_SECONDS, 10 * self.snapshot_seconds)


@dataclass
class Model(Generic[L]):
    """`reached` is a position and its checksum, as one value because a thread may set it.

    `learned` counts the observations that the learner has taken: not the void ones, for example.
    """

    name: ModelName
    learner: L
    reached: tuple[int, int] = (0, 0)
    learned: int = 0
    cost: ReplayCost = field(default_factory=ReplayCost)

    def take_snapshot(self, kind: Kind, served: bool) -> Taken:
        started = thread_time()
        snapshot = self.learner.snapshot()
        self.cost = ReplayCost(snapshot_seconds=thread_time() - started)
        position, checksum = self.reached
        return Taken(
            Entry(self.name, kind, position, snapshot.format, self.learned, served), snapshot, checksum
        )
