"""Runs the JavaScript in tests/node, whose packages `make test` installs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "node"
PACKAGES = FOLDER / "node_modules"


def node(*arguments, cwd=FOLDER, **variables):
    """What the program printed."""
    if not (shutil.which("node") and PACKAGES.is_dir()):
        pytest.skip("needs node and npm, and the packages that `make test` then installs in tests/node")
    # All that is called is on loopback.
    direct = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    done = subprocess.run(
        ["node", *map(str, arguments)],
        cwd=cwd,
        env=direct | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def script(name, *arguments):
    """Arguments and output are JSON."""
    return json.loads(node(name, json.dumps(arguments)))
