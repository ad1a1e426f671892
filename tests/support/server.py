"""`hbandit serve` as a real process on loopback."""

import os
import signal
import sqlite3
import ssl
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path
from typing import ClassVar

import httpx

from tests.support import forks
from tests.support.postgres import free_port, run_on_postgres

# Never used on loopback. Without it, each client would load the system's certificates.
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
# Rules for feedback under which nothing depends on when it comes.
FIRST_FEEDBACK_ONLY = {"default_payoff": None, "aggregate": "first", "revise_seconds": 0}


def eventually(condition, seconds=30):
    """The first true value of `condition()`. The limit only ends a test that would otherwise hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def run_sql(database_url, statement):
    """The rows of one statement, run and committed behind the service's back."""
    if database_url.startswith("postgres"):
        return run_on_postgres(database_url, statement)
    with (
        closing(sqlite3.connect(database_url.removeprefix("sqlite:///"), timeout=30)) as connection,
        connection,
    ):
        return connection.execute(statement).fetchall()


def environment(database_url, **settings):
    """This process's environment, with only the given HBANDIT_* settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HBANDIT_")}
    given = {"database_url": database_url, **settings}
    return inherited | {f"HBANDIT_{name.upper()}": str(value) for name, value in given.items()}


def serving_with(code):
    """A `command` that runs some Python first."""
    return forks.WARM_PYTHON, "-c", f"{code}\nfrom hbandit.cli import main\nmain()"


HBANDIT = serving_with("")
# Forks share their parent's hash seed and imports. This one has its own.
FRESH_HBANDIT = sys.executable, "-m", "hbandit"


class Server:
    """Serves for the length of a `with` block. Keyword arguments are settings, such as `admin_keys="k"`.

    `http` is an httpx client on the server, with the first admin key if there is one.
    """

    # The feedback rules that `create` gives an experiment, unless it is told others.
    stated_rules: ClassVar[dict] = {}
    command = FRESH_HBANDIT

    def __init__(self, database_url, *arguments, command=None, **settings):
        self.database_url = database_url
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*(command or self.command), "serve", "--port", str(self.port), *arguments]
        self._environment = environment(database_url, **settings)
        self._folder = tempfile.TemporaryDirectory(prefix="hbandit-test-")
        self._log = Path(self._folder.name, "log")
        key = settings.get("admin_keys", "").partition(",")[0]
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=TLS)
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.kill()
        self.http.close()
        self._folder.cleanup()

    def launch(self):
        self._log.touch()
        self.process = forks.start(self._command, self._environment, self._folder.name, self._log, self._log)

    def start(self):
        """Start, on the same port as before, unless already running. Returns once it answers."""
        if self.process is None or self.process.poll() is not None:
            self.launch()
        eventually(self._answers, seconds=120)
        return self

    def kill(self):
        """SIGKILL, to its workers too."""
        if self.process is not None and self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        return self._log.read_text()

    def sql(self, statement):
        return run_sql(self.database_url, statement)

    def create(self, stated=True, **fields):
        """Create an experiment under a fresh name, and return the name."""
        if stated and self.stated_rules:
            fields["feedback"] = self.stated_rules | fields.get("feedback", {})
        answer = self.http.post("/experiments", json={"name": f"test-{uuid.uuid4().hex[:12]}", **fields})
        assert answer.status_code == 201, answer.text
        return answer.json()["name"]

    def post(self, path, **body):
        """The JSON of an answer that must be a 200."""
        return _ok(self.http.post(path, json=body))

    def get(self, path):
        return _ok(self.http.get(path))

    def _answers(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.http.get("/healthz").is_success
        except httpx.TransportError:
            return False


def _ok(answer):
    assert answer.status_code == 200, answer.text
    return answer.json()
