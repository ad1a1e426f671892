import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx

from tests.support.postgres import free_port
from tests.support.server import environment


@contextmanager
def demo(folder, *arguments, **settings):
    with subprocess.Popen(
        [sys.executable, "-m", "hbandit", "demo", "--rounds", "200", *map(str, arguments)],
        env={**environment("", **settings), "TMPDIR": str(folder)},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_demo_shows_its_outcome_stays_up_and_leaves_nothing_behind(tmp_path):
    with demo(tmp_path, "--port", free_port(), admin_keys="secret") as process:
        output = ""
        while "Ctrl+C" not in output:
            line = process.stdout.readline()
            assert line, output
            output += line
        percents = re.findall(r"^S\d +auto +\S+ +\S+ +(\S+)", output, re.MULTILINE)
        assert len(percents) == 4
        assert sum(map(float, percents)) / 4 < 90

        url = re.search(r"Dashboard: (\S+)", output)[1]
        with httpx.Client(base_url=url, auth=("", "secret"), timeout=60, trust_env=False) as http:
            experiments = http.get("/experiments").json()["experiments"]
            assert [each["counts"]["observations"] for each in experiments] == [200] * 8 + [600]
            assert experiments[0]["name"] in http.get("/").text
            assert (experiments[1]["name"], experiments[1]["policy"]["horizon"]) == (
                "S1-student-noise-20-arms-menu",
                None,
            )
            assert http.get("/experiments/shop-checkout-offer/results").json()["versus_control"]

        process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=60)[0], process.returncode) == ("", 0)
    assert not list(tmp_path.iterdir())


def test_a_port_that_is_taken_is_named(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        demo(tmp_path, "--port", taken.getsockname()[1]) as run,
    ):
        assert "choose another with --port" in run.communicate(timeout=60)[0]
        assert run.returncode == 1
