"""The ways users install hbandit, each in a new environment outside the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.postgres import free_port
from tests.support.server import Server

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def instructions(keyword):
    return re.findall(rf"^{keyword} (.*)$", DOCKERFILE, re.MULTILINE)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """What the Dockerfile copies into the image."""
    folder = tmp_path_factory.mktemp("image")
    for instruction in instructions("COPY"):
        *names, target = instruction.split()
        for name in names:
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, folder / target)
    return folder


@pytest.fixture(scope="module")
def programs(sources, tmp_path_factory):
    """The bin folder of an environment that holds only what the Dockerfile's own command installs."""
    environment = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", environment)
    (install,) = (shlex.split(command) for command in instructions("RUN") if command.startswith("pip "))
    run(environment / "bin/pip", *install[1:], "--no-compile", cwd=sources)
    return environment / "bin"


@pytest.fixture(scope="module")
def services():
    """The services of docker-compose.yml, as Compose itself reads them."""
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    plain = {name: value for name, value in os.environ.items() if not name.startswith("HBANDIT_")}
    profiles = ["--profile", "simulator", "--profile", "citus"]
    return yaml.safe_load(run(*program, *profiles, "config", cwd=ROOT, env=plain))["services"]


def assert_serves(server):
    name = server.create(arms=["a", "b"])
    decision = server.post("/select", experiment=name)
    receipt = server.post("/feedback", experiment=name, decision_id=decision["decision_id"], payoff=3)
    assert receipt == {"status": "recorded"}
    assert name in server.http.get("/").text


def test_the_image_starts_and_runs_the_simulator_as_compose_configures_it(programs, services, postgres):
    (entrypoint,), (command,) = (map(json.loads, instructions(keyword)) for keyword in ("ENTRYPOINT", "CMD"))
    assert command[0] == "serve"
    settings = {
        name.removeprefix("HBANDIT_").lower(): value
        for name, value in services["hbandit"]["environment"].items()
        if name.startswith("HBANDIT_") and name != "HBANDIT_DATABASE_URL"
    }
    program = programs / entrypoint[0]
    with Server(postgres.new_database(), *command[1:], command=[program], **settings) as server:
        assert_serves(server)
        for host in ("hbandit:8000", "host.docker.internal:8000"):
            assert server.http.get("/experiments", headers={"Host": host}).status_code == 200
        assert server.http.get("/docs/swagger-ui-bundle.js").status_code == 200
        _, *check = json.loads(instructions("    CMD")[0].replace("http://127.0.0.1:8000", server.url))
        run(programs / "python", *check, env={"http_proxy": f"http://127.0.0.1:{free_port()}"})
        simulate = [
            part.replace("http://hbandit:8000", server.url) for part in services["simulator"]["command"]
        ]
        assert "auto" in run(program, *simulate, "--rounds", "50")


def test_compose_publishes_only_the_service_and_only_on_loopback(services):
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published.keys() == {"hbandit", "hbandit-citus"}
    assert all("127.0.0.1" in str(port) for ports in published.values() for port in ports)
    assert services["postgres"]["volumes"]
    assert services["hbandit"]["depends_on"]["postgres"]["condition"] == "service_healthy"
    assert instructions("USER")[-1] not in ("root", "0")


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


def built_wheel(programs, sources, folder):
    run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", folder, sources)
    return next(folder.glob("hbandit-*.whl"))


def git_url(programs, sources, folder):
    repository = shutil.copytree(sources, folder / "repository")
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Add the sources"]):
        run("git", *arguments, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("make_source", [built_wheel, git_url])
def test_an_installed_copy_migrates_and_serves(make_source, programs, sources, tmp_path):
    run(programs / "pip", "uninstall", "--yes", "hbandit")
    run(programs / "pip", "install", make_source(programs, sources, tmp_path))
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=[programs / "hbandit"]) as server:
        assert_serves(server)
