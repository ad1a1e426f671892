"""Clients that retry and keep their own ledger of what was acknowledged, and the audit of that ledger."""

import itertools
import json
import random
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
from threadpoolctl import threadpool_limits

from hbalgo import Arm, Observation, Offer, Problem, create_policy
from hbandit.contract.fields import moment
from tests.support.server import TLS, eventually

VECTORS = {"a": [1.0, 0.0, 0.2], "b": [0.0, 1.0, 0.4], "c": [0.5, 0.5, 1.0], "d": [0.9, 0.3, 0.0]}
# Its state depends on the order of the observations and on every part of each.
LEARNING = {"policy": {"name": "auto"}, "dimension": 3}
# For tests that need thousands of observations.
CHEAP = {"policy": {"name": "tsallis-inf", "loss_scale": 10}, "goal": "minimize", "dimension": 3}


def connect(url=""):
    return httpx.Client(base_url=url, timeout=60, trust_env=False, verify=TLS)


class Ledger:
    """What one experiment's callers sent and were told. Requests go to any of `servers` until one answers."""

    def __init__(self, servers, name):
        self.servers, self.name = list(servers), name
        self.requests, self.decisions, self.payoffs, self.statuses = {}, {}, {}, {}
        self.corrected = {}
        self.refusals = Counter()

    def send(self, http, path, body):
        """The JSON of the 200 that ends the retries. Any other answer must be a 503 with Retry-After."""
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            try:
                answer = http.post(random.choice(self.servers).url + path, json=body)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                self.refusals["no_answer"] += 1
            else:
                if answer.status_code == 200:
                    return answer.json()
                assert answer.status_code == 503 and answer.headers["Retry-After"], answer.text
                self.refusals[answer.json()["code"]] += 1
            time.sleep(0.15)
        raise AssertionError(f"service never resumed: {self.refusals}")

    def select_request(self):
        decision_id = uuid.uuid4().hex
        rng = random.Random(decision_id)
        self.requests[decision_id] = {
            "experiment": self.name,
            "decision_id": decision_id,
            "arms": [{"id": arm, "features": VECTORS[arm]} for arm in sorted(rng.sample(list(VECTORS), 3))],
            "context": {"basket": rng.randrange(100)},
        }
        return self.requests[decision_id]

    def feedback_request(self, decision_id):
        self.payoffs[decision_id] = random.Random(decision_id).paretovariate(1.5)
        return {"experiment": self.name, "decision_id": decision_id, "payoff": self.payoffs[decision_id]}

    def play(self, http, again=False):
        """One decision and its feedback. With `again`, as if the first answer to each had been lost."""
        request = self.select_request()
        decision_id = request["decision_id"]
        self.decisions[decision_id] = self.send(http, "/select", request)
        if again:
            assert self.send(http, "/select", request) == self.decisions[decision_id]
        feedback = self.feedback_request(decision_id)
        status = self.send(http, "/feedback", feedback)["status"]
        if again:
            assert self.send(http, "/feedback", feedback)["status"] == status.replace("recorded", "duplicate")
        self.statuses[decision_id] = status

    def select_many(self, count):
        """Makes up to 1,000 decisions in a batch, and returns their ids."""
        requests = [self.select_request() for _ in range(count)]
        ids = [request["decision_id"] for request in requests]
        self.decisions.update(zip(ids, self.batch("/select/batch", requests), strict=True))
        return ids

    def report_many(self, ids):
        results = self.batch("/feedback/batch", [self.feedback_request(each) for each in ids])
        self.statuses.update(zip(ids, (result["status"] for result in results), strict=True))

    def fill(self, count):
        """Plays `count` rounds in batches."""
        for start in range(0, count, 1000):
            self.report_many(self.select_many(min(1000, count - start)))
        return self

    def batch(self, path, requests):
        def attempt():
            results = self.send(http, path, {"requests": requests})["results"]
            errors = [result["error"] for result in results if "error" in result]
            assert all(error["status"] == 503 for error in errors), errors[0]
            return not errors and results

        with connect() as http:
            return eventually(attempt, seconds=90)

    def rows(self, table, columns):
        """The experiment's rows of a table, in order of the first column."""
        return self.servers[0].sql(f"SELECT {columns} FROM {table} WHERE {self.own_rows} ORDER BY 1")

    @property
    def own_rows(self):
        return f"experiment_id = (SELECT id FROM experiments WHERE name = '{self.name}')"

    def log(self):
        return self.rows("observations", "position, decision_id, arm, probability, payoff, decided_at")

    def audit(self, default_payoff=None, log=None):
        """Each acknowledged decision is stored, each timely payoff is in the log once, and each server has
        the state that a replay gives. `log` stands in for one that retention has pruned."""
        if log is None:
            log = self.log()
            stored = dict(self.rows("decisions", "decision_id, choices"))
            told = {key: [[each["arm"], each["probability"]]] for key, each in self.decisions.items()}
            assert {key: json.loads(choices) for key, choices in stored.items()} == told
        payoffs = {key: self.payoffs[key] for key, status in self.statuses.items() if status != "late"}
        if default_payoff is not None:
            payoffs = dict.fromkeys(self.decisions, default_payoff) | payoffs
        assert [row[0] for row in log] == list(range(1, len(payoffs) + 1))
        assert {row[1]: row[2:5] for row in log} == {
            key: (self.decisions[key]["arm"], self.decisions[key]["probability"], payoff)
            for key, payoff in payoffs.items()
        }
        log = [(*row[:4], self.corrected.get(row[1], row[4]), *row[5:]) for row in log]
        log = [row for row in log if row[4] is not None]
        replayed = self.replay(log)
        for server in self.servers:
            counts = rebuilt(server, self.name)["counts"]
            assert counts == {"decisions": len(self.decisions), "observations": len(log)}
            state = self.state(server)
            assert (state["observations"], state["state"]) == (len(log), replayed)

    def state(self, server):
        return read(server, f"/experiments/{self.name}/state")

    def replay(self, log):
        """The library's state after the log, with each offer as the caller sent it."""
        experiment = read(self.servers[0], f"/experiments/{self.name}")
        parameters = dict(experiment["policy"])
        problem = Problem(experiment["goal"], experiment["dimension"])
        policy = create_policy(parameters.pop("name"), problem, **parameters)
        with threadpool_limits(1):
            for _, decision_id, arm, probability, payoff, decided_at in log:
                request = self.requests[decision_id]
                arms = [Arm(each["id"], each["features"]) for each in request["arms"]]
                offer, decided_at = Offer(arms, request["context"]), moment(decided_at).timestamp()
                policy.update(Observation(offer, arm, payoff, probability, decided_at=decided_at))
            return json.loads(json.dumps(policy.describe().state))


def read(server, path):
    """The JSON of a GET, once the server is past any 503."""
    answer = eventually(lambda: (answer := server.http.get(path)).status_code != 503 and answer)
    assert answer.status_code == 200, answer.text
    return answer.json()


def rebuilt(server, name):
    """The experiment, once this replica serves all corrections."""
    return eventually(
        lambda: not (found := read(server, f"/experiments/{name}"))["rebuilding"] and found, 120
    )


class Traffic:
    """Clients that play rounds for the length of a `with` block, and finish the round they are in."""

    def __init__(self, ledger, clients=8, most_rounds=20_000):
        self.ledger = ledger
        self._clients, self._most_rounds = clients, most_rounds
        self._rounds = itertools.count()
        self._stopping = threading.Event()

    def __enter__(self):
        self._threads = ThreadPoolExecutor(self._clients)
        self._running = [self._threads.submit(self._play) for _ in range(self._clients)]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._threads.shutdown()
        self._raise_faults()

    def advance(self, rounds):
        """Wait until this many more rounds are acknowledged."""
        goal = len(self.ledger.statuses) + rounds
        eventually(lambda: self._raise_faults() or len(self.ledger.statuses) >= goal, seconds=120)

    def await_refusal(self, code):
        """Wait until a client is refused with this code once more."""
        before = self.ledger.refusals[code]
        eventually(lambda: self._raise_faults() or self.ledger.refusals[code] > before, seconds=60)

    def _raise_faults(self):
        for client in self._running:
            if client.done():
                client.result()

    def _play(self):
        with connect() as http:
            while not self._stopping.is_set() and (number := next(self._rounds)) < self._most_rounds:
                self.ledger.play(http, again=number % 5 == 0)


def assert_refused(answer, code="database_unavailable"):
    assert (answer.status_code, answer.json().get("code")) == (503, code), answer.text
    assert int(answer.headers["Retry-After"]) >= 1
    return True


def is_ready(server):
    return server.http.get("/readyz").status_code == 200
