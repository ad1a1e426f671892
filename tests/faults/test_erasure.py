"""After an erasure, a search of all tables, snapshots and SQLite's files finds nothing of the unit."""

import io
import random
import sqlite3
import struct
import zipfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from hbandit.store.tables import metadata
from tests.faults.test_nothing_undone import own, repeating
from tests.hbandit.web.api.test_corrections import Shop
from tests.hbandit.web.api.test_feedback import DAY
from tests.hbandit.web.api.test_local import Elsewhere
from tests.support.server import Server, eventually, serving_with
from tests.support.traffic import rebuilt
from tests.support.uploads import HOLDABLE, entering, imported, uploading

SNAPSHOTS_OFTEN = """
from hbandit.engine.learning import live
live.LiveModel.snapshot_interval = live.LiveSummary.snapshot_interval = 3
"""


class Person:
    """A unit whose values occur nowhere else."""

    def __init__(self, rng):
        self.unit, self.mail, self.order = (
            f"{kind}-{rng.getrandbits(64):x}" for kind in ("u", "mail", "order")
        )
        self.payoff, self.margin = rng.uniform(1e6, 1e7), rng.uniform(1e6, 1e7)

    def row(self, **fields):
        values = {"context": {"mail": self.mail}, "payoff": self.payoff, "metrics": {"margin": self.margin}}
        return {"arm": "a", "probability": 0.5, "unit": self.unit, **values, **fields}

    def traces(self):
        for text in (self.unit, self.mail, self.order):
            yield from (text.encode(), text.encode("utf-32-le"))
        for number in (self.payoff, self.margin):
            yield from (repr(number).encode(), struct.pack("<d", number), struct.pack(">d", number))


def places(server):
    """The bytes of each table, of what the snapshots' archives hold, and of each of SQLite's files."""
    found = {}
    for table in metadata.tables:
        cells = [cell for row in server.sql(f"SELECT * FROM {table}") for cell in row]
        found[table] = b" ".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)
    for (arrays,) in server.sql("SELECT arrays FROM snapshots"):
        with zipfile.ZipFile(io.BytesIO(arrays)) as archive:
            found["snapshots"] += b"".join(map(archive.read, archive.namelist()))
    if server.database_url.startswith("sqlite"):
        file = Path(server.database_url.removeprefix("sqlite:///"))
        found |= {each.name: each.read_bytes() for each in file.parent.glob(f"{file.name}*")}
    return found


def holders(server, people):
    traces = [trace for person in people for trace in person.traces()]
    return {name for name, content in places(server).items() if any(trace in content for trace in traces)}


def assert_gone(server, people):
    with suppress(AssertionError):
        eventually(lambda: not holders(server, people), seconds=30)
    assert not holders(server, people)


class History:
    """Each step concerns one person. The last of `people` is never erased."""

    def __init__(self, server, rng):
        self.server, self.rng = server, rng
        rules = {"aggregate": rng.choice(["first", "sum"]), "default_payoff": rng.choice([None, 0])}
        self.shop = Elsewhere(server, revise_seconds=rng.choice([0, 400 * DAY]), **rules)
        self.in_flight = []
        self.people = [Person(rng) for _ in range(4)]
        self.decisions = {person: [] for person in self.people}

    def play(self, steps):
        for _ in range(steps):
            step = self.rng.choice(
                [self.select, self.feedback, self.by_unit, self.correct, self.add_row, self.fill_in] * 2
                + [self.close, self.change_policy, self.decide_elsewhere, self.arrive]
            )
            step(self.rng.choice(self.people))

    def select(self, person):
        key = f"d{self.rng.getrandbits(40)}"
        self.shop.select(key, unit=person.unit, context={"mail": person.mail})
        self.decisions[person].append(key)
        return key

    def some_decision(self, person):
        return self.rng.choice(self.decisions[person] or [self.select(person)])

    def feedback(self, person):
        metrics = {"margin": person.margin}
        self.shop.feedback(
            self.some_decision(person), person.payoff, feedback_id=person.order, metrics=metrics
        )

    def by_unit(self, person):
        body = {"unit": person.unit, "payoff": person.payoff, "feedback_id": f"{person.order}-by-unit"}
        self.server.post("/feedback", experiment=self.shop.name, **body)

    def decide_elsewhere(self, person):
        """Its feedback comes first."""
        key = f"d{self.rng.getrandbits(40)}"
        self.in_flight.append(self.shop.made(key, unit=person.unit, context={"mail": person.mail}))
        fields = {"feedback_id": person.order, "metrics": {"margin": person.margin}}
        assert self.shop.feedback(key, person.payoff, **fields) == "pending"

    def arrive(self, _=None):
        assert set(self.shop.upload(*self.in_flight)) <= {"recorded", "duplicate", "dropped"}

    def correct(self, person):
        self.shop.correct(**{self.some_decision(person): self.rng.choice([None, person.payoff])})

    def add_row(self, person):
        imported(self.server, self.shop.name, [person.row()])

    def fill_in(self, person):
        imported(self.server, self.shop.name, [person.row(unit=None, decision_id=self.some_decision(person))])

    def close(self, person):
        self.shop.close(self.select(person))

    def change_policy(self, _):
        self.shop.patch(policy={"name": self.rng.choice(["auto", "uniform"])}).raise_for_status()

    def erase(self, person):
        """Perhaps while the person's rows are being uploaded, or are entering the log."""
        rows = [person.row(), person.row(unit=None, decision_id=self.some_decision(person))] * 2
        self.decide_elsewhere(person)
        self.by_unit(person)
        with ExitStack() as stack:
            answers = []
            if self.rng.random() < 0.5:
                answers.append(stack.enter_context(uploading(self.server, self.shop.name, rows, rows)))
            if self.rng.random() < 0.5:
                answers.append(stack.enter_context(entering(self.server, self.shop.name, rows)))
            assert self.shop.ask(erase={"unit": person.unit}).json()["relearned"]
            # Only its decision says whose a pending payoff is.
            self.arrive()
            assert not holders(self.server, [person]) & (metadata.tables.keys() - {"snapshots"})
        for answer in answers:
            answer.result().raise_for_status()
        self.people.remove(person)


def test_nothing_is_left_after_random_histories_though_refunds_keep_coming(database_url):
    with Server(database_url, command=serving_with(HOLDABLE + SNAPSHOTS_OFTEN)) as server:
        histories, erased = [History(server, random.Random(seed)) for seed in range(4)], []
        for history in histories:
            imported(server, history.shop.name, [{"decision_id": "refunded", "arm": "b", "payoff": 1}])
            for person in history.people[:2]:
                history.add_row(person)
                history.play(12)
                assert {"observations"} <= holders(server, [person])
                history.erase(person)
                erased.append(person)
        with repeating(lambda turn: [each.shop.correct(refunded=turn) for each in histories]):
            assert_gone(server, erased)
        assert holders(server, [person for history in histories for person in history.people])
        for history in histories:
            history.shop.check()


def test_a_snapshot_goes_though_nobody_reads_results_and_refunds_keep_coming(database_url):
    with Server(database_url, command=serving_with(SNAPSHOTS_OFTEN)) as server:
        shop, person = Shop(server), Person(random.Random(0))
        imported(
            server, shop.name, [{"decision_id": "refunded", "arm": "b", "payoff": 1}, *[person.row()] * 5]
        )
        eventually(lambda: "snapshots" in holders(server, [person]))
        with repeating(lambda turn: shop.correct(refunded=turn)):
            shop.ask(erase={"unit": person.unit}).raise_for_status()
            assert_gone(server, [person])


def test_a_row_that_fills_in_a_decision_has_its_unit_and_group(server):
    shop, person = Shop(server, default_payoff=None, aggregate="first"), Person(random.Random(1))
    shop.patch(control={"arm": "a", "share": 1}).raise_for_status()
    shop.select("expired", unit=person.unit)
    shop.close("expired")
    imported(server, shop.name, [person.row(unit=None, decision_id="expired")])
    assert server.sql(f"SELECT unit, control FROM observations WHERE {own(shop)}") == [(person.unit, True)]
    assert shop.learned() == 0
    # As version 0.1 stored it.
    server.sql(f"UPDATE observations SET unit = NULL WHERE {own(shop)}")
    assert shop.ask(erase={"unit": person.unit}).json()["corrected"] == 1
    assert not holders(server, [person]) & (metadata.tables.keys() - {"snapshots"})
    assert rebuilt(server, shop.name)["counts"]["observations"] == 0


def test_sqlites_files_are_scrubbed_of_stray_copies_also_after_a_kill(tmp_path):
    idle = "from hbandit.store.scrubbing import Scrubber\nasync def idle(_): pass\nScrubber.run = idle"
    url, person = f"sqlite:///{tmp_path}/hbandit.db", Person(random.Random(2))
    with Server(url, command=serving_with(idle)) as server:
        shop = Shop(server)
        imported(server, shop.name, [person.row()])
        # As a page's split leaves them, or a SQLite that does not zero what it deletes.
        with closing(sqlite3.connect(tmp_path / "hbandit.db")) as other:
            other.executescript(
                "PRAGMA secure_delete=OFF; CREATE TABLE copy AS SELECT * FROM observations; DROP TABLE copy"
            )
        shop.ask(erase={"unit": person.unit}).raise_for_status()
        assert holders(server, [person])
    with Server(url) as server:
        assert_gone(server, [person])
