"""The Compose file, as Compose reads it. Its scripts run outside containers, with folders for volumes."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from tests.support.postgres import RUN_AS, find_binaries, free_port, owned_folder
from tests.support.server import Server, eventually

AS_POSTGRES = "setpriv --reuid nobody --regid nogroup --clear-groups" if RUN_AS else ""
# What the scripts need of the images. As in the image of Postgres, only the socket asks for no password.
PROGRAMS = {
    "gosu": f'shift; exec {AS_POSTGRES} "$@"',
    "docker-entrypoint.sh": """
        if [ ! -s "$PGDATA/PG_VERSION" ]; then
            printf '%s\\n' "$POSTGRES_PASSWORD" >"$PGDATA.password"
            gosu postgres initdb -N -E UTF8 --no-locale -U "$POSTGRES_USER" --pwfile "$PGDATA.password" \\
                --auth-local trust --auth-host scram-sha-256
            echo "unix_socket_directories = '$PGHOST'" >>"$PGDATA/postgresql.conf"
            echo "CREATE DATABASE $POSTGRES_USER" | gosu postgres postgres --single postgres
        fi
        exec gosu postgres "$@" -c listen_addresses=127.0.0.1
    """,
} | ({} if RUN_AS else {"chown": ""})


def services_under(**variables):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    plain = {
        name: value for name, value in os.environ.items() if not name.startswith(("HBANDIT_", "POSTGRES_"))
    }
    command = [*program, "--profile", "simulator", "--profile", "citus", "config"]
    text = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=plain | variables, text=True)
    return yaml.safe_load(text.replace("$$", "$"))["services"]


@pytest.fixture(scope="module")
def services():
    return services_under()


class Project:
    """The volumes of one `docker compose up`."""

    def __init__(self, folder):
        self.folder, self.port, self.secrets = folder, free_port(), folder / "secrets"
        self.url = f"postgresql://hbandit@127.0.0.1:{self.port}/hbandit"
        self.secrets.mkdir()
        for name, script in PROGRAMS.items():
            (folder / name).write_text(f"#!/bin/sh -e\n{script}\n")
            (folder / name).chmod(0o755)

    def entrypoint(self, service):
        path = os.pathsep.join(
            map(str, [self.folder, Path(sys.executable).parent, find_binaries(), *os.get_exec_path()])
        )
        variables = service.get("environment", {}) | {
            "PATH": path,
            "PGDATA": self.folder / "data",
            "PGHOST": self.folder,
            "PGPORT": self.port,
            "HBANDIT_DATABASE_URL": self.url,
        }
        parts = ["env", *(f"{name}={value}" for name, value in variables.items()), *service["entrypoint"]]
        return [part.replace("/secrets/", f"{self.secrets}/") for part in parts]

    def run(self, service, *command):
        return subprocess.check_output([*self.entrypoint(service), *command], text=True)

    @contextmanager
    def database(self, service):
        command = [*self.entrypoint(service), *service["command"]]
        with subprocess.Popen(command, cwd=self.folder) as process:
            try:
                ready = [find_binaries() / "pg_isready", "--quiet", "--dbname", self.url]
                eventually(lambda: process.poll() is not None or not subprocess.call(ready), seconds=120)
                yield
            finally:
                # As a kill does, this leaves recovery to the next start.
                process.send_signal(signal.SIGQUIT)

    @contextmanager
    def up(self, services):
        assert "cat /" in self.run(services["secrets"])
        service = Server(self.url, command=self.entrypoint(services["hbandit"]))
        with self.database(services["postgres"]), service:
            service.http.headers["X-API-Key"] = self.secret("admin-key")
            yield service

    def secret(self, name):
        return (self.secrets / name).read_text().strip()

    def logs_in(self, **variables):
        command = [find_binaries() / "psql", "-Xwc", "SELECT 1", self.url]
        return not subprocess.call(command, env=variables)


@pytest.fixture
def project(postgres_installed):
    folder = owned_folder()
    yield Project(folder)
    shutil.rmtree(folder)


def status(server, key):
    return server.http.get("/experiments", headers={"X-API-Key": key, "Host": "hbandit:8000"}).status_code


def test_the_first_start_makes_secrets_which_last(project, services):
    with project.up(services) as server:
        name, key = server.create(arms=["a"]), project.secret("admin-key")
        assert [status(server, each) for each in ("", project.secret("client-key"), key)] == [401, 403, 200]
        assert not project.logs_in(PGPASSWORD="hbandit")
        assert len(key) >= 32 and key not in server.log()
        simulator = services["simulator"]
        command = [part.replace("http://hbandit:8000", server.url) for part in simulator["command"]]
        assert "auto" in project.run(simulator, *command, "--rounds", "50")
    assert {path.stat().st_mode & 0o777 for path in project.secrets.iterdir()} == {0o600}
    with project.up(services) as server:
        assert project.secret("admin-key") == key
        assert server.post("/select", experiment=name)["arm"] == "a"


def test_an_existing_volume_opens_loses_its_known_password_and_takes_given_secrets(project, services):
    login = {"POSTGRES_USER": "hbandit", "POSTGRES_PASSWORD": "hbandit"}
    released = {"entrypoint": ["docker-entrypoint.sh"], "command": ["postgres"], "environment": login}
    with project.database(released), Server(project.url + "?password=hbandit") as server:
        name = server.create(arms=["a"])
    with project.up(services) as server:
        assert server.post("/select", experiment=name)["arm"] == "a"
        assert not project.logs_in(PGPASSWORD="hbandit")
    password = "it's \\ a:$(b) `c`"
    with project.up(services_under(HBANDIT_ADMIN_KEYS="one,two", POSTGRES_PASSWORD=password)) as server:
        assert [status(server, key) for key in ("two", project.secret("admin-key"))] == [200, 401]
        assert project.logs_in(PGPASSWORD=password)
        assert project.logs_in(PGPASSFILE=project.folder / ".pgpass")


def test_every_service_that_reads_the_secrets_has_them(services):
    for name, service in services.items():
        assert "/secrets" in str(service["volumes"]), name
        assert name == "secrets" or service["depends_on"], name


def test_compose_publishes_only_the_service_and_only_on_loopback(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published.keys() == {"hbandit", "hbandit-citus"}
    assert all("127.0.0.1" in str(port) for ports in published.values() for port in ports)
    assert services["postgres"]["volumes"]
    assert services["hbandit"]["depends_on"]["postgres"]["condition"] == "service_healthy"


def test_compose_joins_and_distributes_a_citus_cluster_before_it_serves(services):
    nodes = services["citus-join"]["depends_on"]
    assert len({str(services[name]["volumes"]) for name in nodes}) == 3
    for name in nodes:
        assert f"('{name}', 5432)" in " ".join(services["citus-join"]["command"])
        assert "citus.enable_statistics_collection=off" in services[name]["command"]
    for name, before in (("citus-distribute", "citus-join"), ("hbandit-citus", "citus-distribute")):
        assert services[name]["depends_on"][before]["condition"] == "service_completed_successfully"
        assert "@citus-coordinator/" in services[name]["environment"]["HBANDIT_DATABASE_URL"]
    assert all(service["profiles"] == ["citus"] for name, service in services.items() if "citus" in name)
