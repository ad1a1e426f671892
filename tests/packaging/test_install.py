"""The ways users install hbandit, each in a new environment outside the checkout."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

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


def assert_serves(server):
    name = server.create(arms=["a", "b"])
    decision = server.post("/select", experiment=name)
    receipt = server.post("/feedback", experiment=name, decision_id=decision["decision_id"], payoff=3)
    assert receipt == {"status": "recorded"}
    assert name in server.http.get("/").text


def test_the_image_starts_and_reports_its_health(programs, postgres):
    (entrypoint,), (command,) = (map(json.loads, instructions(keyword)) for keyword in ("ENTRYPOINT", "CMD"))
    assert command[0] == "serve"
    program = programs / entrypoint[0]
    with Server(postgres.new_database(), *command[1:], command=[program], admin_keys="key") as server:
        assert_serves(server)
        assert server.http.get("/docs/swagger-ui-bundle.js").status_code == 200
        _, *check = json.loads(instructions("    CMD")[0].replace("http://127.0.0.1:8000", server.url))
        run(programs / "python", *check, env={"http_proxy": f"http://127.0.0.1:{free_port()}"})


def test_the_image_keeps_its_sqlite_file_in_a_volume_and_is_not_root():
    assert instructions("VOLUME") == instructions("WORKDIR")[-1:]
    assert instructions("USER")[-1] not in ("root", "0")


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


DECIDING_LOCALLY = """
import importlib.util, sys
from hbandit import Client

assert not any(map(importlib.util.find_spec, ["fastapi", "pydantic", "scipy", "hbandit.engine"]))
with Client(sys.argv[1]) as client, client.local(sys.argv[2]) as home:
    decision = home.select({"a": {"price": 2}, "b": {"price": 3}}, {"country": "DE"}, explain=True)
    home.feedback(decision.decision_id, 3)
"""


def test_the_client_alone_installs_and_decides_in_its_process(sources, sqlite_server, tmp_path):
    """From a path with the oldest libraries that it allows, and then from git."""
    folder, python = "service/hbandit-client", tmp_path / "environment/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    pip = sys.executable, "-m", "pip", "--python", python
    needed = tomllib.loads((sources / folder / "pyproject.toml").read_text())["project"]["dependencies"]
    # The oldest have no wheels for a later Python.
    oldest = [each.replace(">=", "==") for each in needed] if sys.version_info < (3, 12) else []
    name = sqlite_server.create(local=True)
    for count, arguments in enumerate(
        [(sources / folder, *oldest), (f"{git_url(None, sources, tmp_path)}#subdirectory={folder}",)], 1
    ):
        run(*pip, "install", "--no-compile", *arguments)
        run(python, "-I", "-c", DECIDING_LOCALLY, sqlite_server.url, name)
        assert sqlite_server.get(f"/experiments/{name}")["counts"] == {
            "decisions": count,
            "observations": count,
        }
        run(*pip, "uninstall", "--yes", "hbandit-client")
