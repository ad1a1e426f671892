import shutil
import subprocess
import sys
from pathlib import Path


def test_a_python_that_is_too_old_leaves_nothing_in_the_way(tmp_path):
    shutil.copy(Path(__file__).parents[2] / "Makefile", tmp_path)
    # Fails every check, as an old one would.
    old = shutil.which("false")

    def make(python):
        command = ["make", "environment", f"PYTHON={python}", "VENV=.venv"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "Python 3.11 or later" in make(old).stderr
    assert not (tmp_path / ".venv").exists()

    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to(old)
    (tmp_path / ".venv/pyvenv.cfg").touch()
    assert make(sys.executable).returncode == 0
    assert (tmp_path / ".venv/bin/pip").exists()
    assert make(old).returncode == 0
