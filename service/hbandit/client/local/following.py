"""Keeps a copy of an experiment's published scorer, and of the service's clock."""

import time
from time import monotonic
from typing import Any, NamedTuple

from hbalgo import Policy, Problem, Snapshot, UnknownSnapshotFormat, create_policy
from hbalgo.auto.scorer import Scorer
from hbalgo.rules import Guidance, Rule
from hbandit.client import answers
from hbandit.client.arguments import path_of
from hbandit.client.errors import HbanditError, InvalidRequest, Unavailable
from hbandit.client.exchange import Request
from hbandit.client.local.offers import Arms, Catalogue
from hbandit.client.steps import Steps
from hbandit.contract import arrays


class Published(NamedTuple):
    """Never changes, so threads share it without a lock."""

    name: str
    seed: int | None
    control: answers.PublishedControl | None
    arms: Arms
    policy: Policy[Any]
    rules: list[Rule]
    guidance: Guidance


class Follower:
    """One caller at a time may `refresh` it.

    Attributes:
        confirmed_at: when the service last said that `published` is its newest.
        error: why the last refresh failed, if it did.
    """

    def __init__(self, experiment: str) -> None:
        self.published: Published | None = None
        self.confirmed_at = 0.0
        self.error: HbanditError | None = None
        self._path = path_of(experiment, "scorer")
        self._offset = time.time() - monotonic()

    def now(self) -> float:
        """By the service's clock, which orders decisions with erasures and with each other."""
        return monotonic() + self._offset

    def refresh(self, retries: int | None = 0) -> Steps[None]:
        began, held = monotonic(), self.published
        catalogue = held.arms.catalogue if held else Catalogue()
        try:
            if (view := (yield from self._ask(catalogue.version, retries, held and held.name))) is not None:
                view, catalogue = yield from self._with_catalogue(view, catalogue, retries)
                is_same = held and held.arms.catalogue is catalogue and held.arms.own == view["arms"]
                arms = held.arms if held and is_same else Arms(view["arms"], catalogue)
                self.published = Published(
                    view["scorer"], view["seed"], view["control"], arms, *_choosing(view)
                )
        except HbanditError as error:
            self.error = error
            raise
        self.confirmed_at, self.error = began, None

    def _ask(self, after: int, retries: int | None, held: str | None = None) -> Steps[Any]:
        """None if the scorer is the one that is `held`."""
        headers, sent_at = {"If-None-Match": f'"{held}"'} if held else {}, monotonic()
        query = {"catalogue_after": after}
        answer = yield Request("GET", self._path, query=query, headers=headers, retries=retries)
        if clock := answer["headers"].get("Hbandit-Time"):
            least, most = float(clock) - monotonic(), float(clock) - sent_at
            if not least <= self._offset <= most:
                self._offset = least
        if (view := answer["document"]) is not None and view.get("format") != arrays.SCORER_FORMAT:
            raise _too_new()
        return view

    def _with_catalogue(
        self, view: Any, held: Catalogue, retries: int | None
    ) -> Steps[tuple[Any, Catalogue]]:
        """Asks for the rest of the changes. Returns the last answer, and the catalogue as of that."""
        changes: dict[str, str | None] = {}
        while (page := view["catalogue"]) is not None and page["through"] < page["version"]:
            changes |= page["arms"]
            view = yield from self._ask(page["through"], retries)
        if page is None:
            return view, Catalogue() if held.version else held
        if not page["arms"] and (held.version, held.checksum) == (page["version"], page["checksum"]):
            return view, held
        catalogue = held.with_changes(changes | page["arms"], page["version"])
        if catalogue.checksum == page["checksum"]:
            return view, catalogue
        if not held.version:
            raise Unavailable("the catalogue changed while it was being copied", "catalogue_changed")
        # The copy has missed a removal, or the database has been restored.
        return (yield from self._with_catalogue((yield from self._ask(0, retries)), Catalogue(), retries))


def _choosing(view: answers.ScorerView) -> tuple[Policy[Any], list[Rule], Guidance]:
    policy: Any = create_policy(view["policy"], Problem(view["goal"], view["dimension"]))
    try:
        if view["model"] is not None:
            policy.scorer = Scorer.restore(_snapshot(view["model"]))
        guidance = Guidance.restore(_snapshot(view["guidance"])) if view["guidance"] else Guidance()
    except UnknownSnapshotFormat:
        raise _too_new() from None
    return policy, [Rule(**each) for each in view["rules"]], guidance


def _snapshot(model: answers.PublishedModel) -> Snapshot:
    return Snapshot(model["format"], arrays.from_json(model["arrays"]))


def _too_new() -> HbanditError:
    return InvalidRequest(
        "the scorer has another format than this client reads; upgrade it", "upgrade_needed"
    )
