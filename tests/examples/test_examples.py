import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, server, *arguments):
    command = [sys.executable, EXAMPLES / script, "--url", server.url, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def exported(server, name):
    return list(map(json.loads, server.http.get(f"/experiments/{name}/decisions").iter_lines()))


def parts(rows):
    return [part for row in rows for part in row["feedback"] or ()]


def test_the_recommender_learns_tastes_and_the_log_holds_its_revenue(sqlite_server):
    output = run("recommender.py", sqlite_server, "--visits", 500)
    assert int(re.search(r"(\d+)%$", output)[1]) > 33

    name, revenue = re.search(r"Experiment (\S+): .* revenue (\S+)", output).groups()
    rows = exported(sqlite_server, name)
    assert {row["slot"] for row in rows} == {0, 1, 2}
    assert sum(part["payoff"] for part in parts(rows)) == pytest.approx(float(revenue), abs=0.01)
    assert {row["payoff"] for row in rows if row["status"] == "defaulted"} == {0}


def test_the_shop_with_refunds_learns_early_however_long_its_window(sqlite_server):
    defaults, _, long = map(int, re.findall(r"(\d+)%", run("recommender.py", sqlite_server, "--refunds", 10)))
    assert max(defaults, long) < 85


def test_the_portfolio_finds_the_better_generated_assets(sqlite_server):
    output = run("portfolio.py", sqlite_server, "--periods", 200)
    chosen, equal = map(float, re.search(r"return: (\S+)% chosen, (\S+)%", output).groups())
    assert chosen > equal


def test_the_portfolio_reads_a_file_of_returns(sqlite_server, tmp_path):
    (file := tmp_path / "returns.csv").write_text("Date,GLD,SPY\n" + "2024-01-02,0.01,0.03\n" * 20)
    output = run("portfolio.py", sqlite_server, file)
    assert "20 periods" in output
    assert "2.000% with equal weights" in output
    assert "GLD" in output
