"""Which of an experiment's snapshots a model may start from, and which are worth keeping."""

from collections.abc import Iterable
from itertools import pairwise

from hbandit.store.experiments import Head
from hbandit.store.snapshots import Entry, Kind, ModelName


class Shelf:
    """The snapshots of one kind, as they relate to the model that is `wanted`.

    Attributes:
        known: all but those of a later revision, which are neither read nor removed.
        current: those that hold what the wanted model holds at their position, oldest first.
        serving: that of the last model to answer requests. While it is not current, a rebuild is due.
    """

    def __init__(self, entries: Iterable[Entry], kind: Kind, wanted: ModelName, head: Head) -> None:
        self.wanted = wanted
        self._base = head.base
        self.known = [
            entry
            for entry in entries
            if entry.kind == kind
            and (entry.model.policy != wanted.policy or entry.model.revision <= wanted.revision)
        ]
        self.current = sorted(
            filter(self.is_current, self.known), key=lambda entry: (entry.position, entry.model)
        )
        self.serving = max(
            (entry for entry in self.known if entry.served),
            key=lambda entry: (entry.model.policy == wanted.policy, *entry.model[1:], entry.position),
            default=None,
        )

    def is_current(self, entry: Entry) -> bool:
        # Where the log is pruned, converting an older revision's snapshot is the best that can be done.
        same_revision = entry.model.revision == self.wanted.revision or self._base > 0
        return not entry.outdated and entry.model.policy == self.wanted.policy and same_revision

    def name_of(self, entry: Entry | None) -> ModelName:
        """The model that one has after starting from `entry`, or from nothing."""
        return self.wanted if entry is None or self.is_current(entry) else entry.model

    @property
    def start(self) -> Entry | None:
        """Where a replica that has no model is soonest able to answer."""
        return _furthest([*self.current[-1:], self.serving])

    def improving_on(self, model: ModelName) -> Entry | None:
        """The furthest snapshot of the wanted policy that has at least the corrections of `model`."""
        serving = self.serving
        is_as_good = (
            serving is not None
            and serving.model[:2] == self.wanted[:2]
            and serving.model.corrected >= model.corrected
        )
        return _furthest([*self.current[-1:], serving if is_as_good else None])

    @property
    def base(self) -> Entry | None:
        """The snapshot that a rebuild can always start from, once the log is pruned."""
        return _furthest(entry for entry in self.current if entry.position <= self._base)

    def surplus(self) -> list[Entry]:
        """All but the serving one, the base, the two newest, and some that thin out with age.

        The gaps are such that a rebuild replays at most twice as much as lies after the change.
        """
        later = list(
            {entry.position: entry for entry in self.current if entry.position > self._base}.values()
        )
        kept, previous = {self.serving, self.base, *later[-2:]}, self._base
        for entry, following in pairwise(later):
            if entry in kept or following.position - previous > later[-1].position - following.position:
                kept.add(entry)
                previous = entry.position
        return [entry for entry in self.known if entry not in kept]


def _furthest(entries: Iterable[Entry | None]) -> Entry | None:
    """The first among equals."""
    return max(filter(None, entries), key=lambda entry: entry.position, default=None)
