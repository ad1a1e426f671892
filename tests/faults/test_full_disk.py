"""The database's disk fills up. A small tmpfs stands for it, which takes the privilege to mount."""

import subprocess

import pytest

from tests.support.postgres import Cluster, owned_folder, run_on_postgres
from tests.support.server import Server, eventually
from tests.support.traffic import CHEAP, Ledger, Traffic, is_ready


@pytest.fixture
def disk():
    folder = owned_folder()
    owner = folder.stat()
    options = f"size=32m,mode=700,uid={owner.st_uid},gid={owner.st_gid}"
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], capture_output=True)
    try:
        if mounted.returncode:
            pytest.skip(f"needs root, to mount a small tmpfs: {mounted.stderr.decode().strip()}")
        yield folder
        subprocess.run(["umount", "--lazy", folder], check=True)
    finally:
        folder.rmdir()


@pytest.fixture(params=["sqlite", "postgres"])
def url_on_disk(request, disk):
    if request.param == "sqlite":
        yield f"sqlite:///{disk}/hbandit.db"
        return
    request.getfixturevalue("postgres_installed")
    with Cluster() as cluster:
        run_on_postgres(cluster.url(), f"CREATE TABLESPACE small LOCATION '{disk}'")
        run_on_postgres(cluster.url(), "CREATE DATABASE cramped TABLESPACE small")
        yield cluster.url("cramped")


def fill(file):
    with file.open("wb", buffering=0) as ballast, pytest.raises(OSError, match="No space left"):
        for _ in range(10_000):
            ballast.write(bytes(4096))


def test_a_full_disk_loses_nothing_and_service_resumes_once_there_is_room(disk, url_on_disk):
    with Server(url_on_disk) as server:
        ledger = Ledger([server], server.create(**CHEAP))
        with Traffic(ledger) as traffic:
            traffic.advance(20)
            fill(disk / "ballast")
            try:
                traffic.await_refusal("database_unavailable")
                eventually(lambda: not is_ready(server))
            finally:
                (disk / "ballast").unlink()
            traffic.advance(20)
        eventually(lambda: is_ready(server))
        assert "No space left" in server.log() or "disk is full" in server.log()
        ledger.audit()
