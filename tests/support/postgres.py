"""A throwaway Postgres cluster on loopback."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import asyncpg

# Postgres refuses to run as root.
RUN_AS = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def find_binaries():
    """The folder of the server's programs, or None. Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def owned_folder(parent=None):
    """A new folder that the user Postgres runs as may write to."""
    folder = Path(tempfile.mkdtemp(prefix="hbandit-test-", dir=parent))
    if RUN_AS:
        shutil.chown(folder, RUN_AS["user"], RUN_AS["group"])
    return folder


def run_on_postgres(url, statement, *arguments):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(statement, *arguments)]
        finally:
            await connection.close()

    return asyncio.run(fetch())


class Cluster:
    """Running, with fsync on, for the length of a `with` block."""

    def __init__(self, parent=None, **settings):
        self.binaries = find_binaries()
        self.folder = owned_folder(parent)
        self.data = self.folder / "data"
        self.port = free_port()
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "''", **settings}

    def __enter__(self):
        self.create()
        self.start()
        return self

    def __exit__(self, *_):
        self.run("pg_ctl", "stop", "-D", self.data, "-m", "immediate", check=False)
        shutil.rmtree(self.folder)

    def create(self):
        self.run("initdb", "-D", self.data, "-U", "hbandit", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")

    def run(self, program, *arguments, check=True):
        command = [self.binaries / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **RUN_AS)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout

    def start(self):
        options = " ".join(
            f"-c {name}={value}" for name, value in {"port": self.port, **self.settings}.items()
        )
        self.run("pg_ctl", "start", "-D", self.data, "-w", "-l", self.folder / "log", "-o", options)

    def stop(self, mode="fast"):
        self.run("pg_ctl", "stop", "-D", self.data, "-m", mode)

    def url(self, database="postgres"):
        return f"postgresql://hbandit@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        run_on_postgres(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)


class Standby(Cluster):
    """Streams from `primary` until it is promoted."""

    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def create(self):
        self.run("pg_basebackup", "-d", self.primary.url(), "-D", self.data, "-R", "-N", "-c", "fast")

    def promote(self):
        self.run("pg_ctl", "promote", "-D", self.data, "-w")
