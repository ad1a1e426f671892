"""Real processes that start at once: they are forked from one that has already imported the service."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.support.preloaded"])


class _Warm(str):
    pass


# A command `(WARM_PYTHON, "-c", code, *arguments)` is forked. Any other starts a program in the usual way.
WARM_PYTHON = _Warm(sys.executable)


def _become(code, arguments, env, cwd, outputs):
    os.setpgid(0, 0)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), descriptor)
    sys.argv, sys.warnoptions = ["hbandit", *arguments], []
    sys.modules["__main__"] = main = ModuleType("__main__")
    exec(code, vars(main))


class _Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, *arguments):
        self._process = _CONTEXT.Process(target=_become, args=arguments)
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("hbandit", timeout)
        return self.poll()


def start(command, env, cwd, stdout, stderr):
    """A process that leads its own group, and appends its output to two files."""
    if command[0] is WARM_PYTHON:
        return _Fork(command[2], list(map(str, command[3:])), dict(env), cwd, (stdout, stderr))
    with stdout.open("ab") as out, stderr.open("ab") as errors:
        return subprocess.Popen(command, env=env, cwd=cwd, stdout=out, stderr=errors, process_group=0)


def run(command, env=os.environ, cwd=".", timeout=120):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        process = start(command, env, Path(cwd).resolve(), *outputs)
        try:
            status = process.wait(timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, status, *(path.read_text() for path in outputs))
