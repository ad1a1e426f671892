import json

import pytest
from typer.testing import CliRunner

from hbandit.cli import main
from hbandit.simulator.plot import draw
from hbandit.simulator.replay import Pace
from hbandit.simulator.study import Study
from hbandit.simulator.worlds import instances
from tests.support.postgres import free_port

CLEAN = "slow,fast\n" + "3.5,1\n2.5,2\n" * 50


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], catch_exceptions=False)


def outcome(*arguments):
    result = simulate(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "[red] $x$.csv").write_text(CLEAN)
    return path


def test_a_file_in_order_has_the_regret_worked_out_by_hand(file):
    found = outcome(file, "--goal", "minimize", "--in-order", "--policy", "uniform,tsallis-inf")
    uniform, learner = found["policies"]
    assert (found["rounds"], found["arms"]) == (100, ["slow", "fast"])
    assert (uniform["random_regret"], uniform["random_payoff"]) == pytest.approx((100 * 1.5 / 2, 100 * 2.25))
    assert learner["percent_of_random"] < 0.7 * uniform["percent_of_random"]


@pytest.mark.parametrize(
    "text",
    [
        "Date,slow,fast\n" + "2024-01-01,3.5,1\n2024-01-02,2.5,2\n" * 50,
        "slow,fast,timestamp\n" + "3.5,1,1704067200\n2.5,2,1704067260\n" * 50,
        "\ufeffDatum;slow;fast\r\n" + "01.01.2024;3,5;1\r\n02.01.2024;2,5;2\r\n" * 50,
    ],
    ids=["date", "timestamp", "german"],
)
def test_a_date_column_is_not_an_arm(file, text):
    arguments = (file, "--policy", "htinf", "--rounds", 50, "--seeds", 1)
    clean = outcome(*arguments)
    file.write_bytes(text.encode())
    assert outcome(*arguments) == clean


def test_a_blank_is_not_on_offer_and_the_columns_are_named(file):
    file.write_text("n,a,b,note,c\n" + "".join(f"{at},1%,{'3%' * (at % 2)},x,0%\n" for at in range(100)))
    result = simulate(file, "--in-order", "--policy", "auto,uniform", "--seeds", 1, "--json")
    assert "Columns used: 'a', 'b', 'c'" in result.stderr
    assert "'n' (a time or an index), 'note' (text, such as 'x')" in result.stderr
    found = json.loads(result.stdout)["policies"][0]
    assert found["random_payoff"] == pytest.approx(50 * 0.01 / 2 + 50 * 0.04 / 3)
    assert found["regret"] + found["payoff"] == pytest.approx(50 * 0.01 + 50 * 0.03)
    assert outcome(file, "--columns", "c, n", "--policy", "uniform", "--rounds", 5)["arms"] == ["c", "n"]


def test_over_http_gives_the_same_outcome_and_leaves_the_experiment(file, sqlite_server):
    arguments = (file, "--policy", "htinf", "--rounds", 200, "--seeds", 1, "--batch", 20, "--delay", 5)
    (served,) = outcome(*arguments, "--url", sqlite_server.url)["policies"][0]["runs"]
    assert [{**served, "experiment": None}] == outcome(*arguments)["policies"][0]["runs"]
    assert sqlite_server.get(f"/experiments/{served['experiment']}")["counts"]["observations"] == 200


def test_the_bounds_come_from_the_scenario_only_for_the_published_constants():
    arguments = ("s1", "--policy", "menu, uniform", "--rounds", 900, "--seeds", 1, "--set", "delta=0.2")
    menu, uniform = (each["runs"][0]["policy"] for each in outcome(*arguments, "--published")["policies"])
    assert {"moment_order": 2, "moment_bound": 3, "horizon": 900, "delta": 0.2}.items() <= menu.items()
    assert uniform == {"name": "uniform"}
    assert outcome(*arguments)["policies"][0]["runs"][0]["policy"] == {"name": "menu", "delta": 0.2}


def test_the_table_and_the_plot(file, tmp_path):
    result = simulate(file, "--policy", "uniform", "--rounds", 50, "--plot", tmp_path / "plot.png")
    assert file.name in result.stdout
    assert "mean of 3 seeds" in result.stdout
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_has_error_bars_for_each_policy_and_for_random_choice():
    study = Study("refund", instances("refund", 2, 50), ["uniform"], {})
    study.run(Pace(), None, lambda rounds: None)
    bars = draw(study).axes[0].containers
    assert [(each.get_label(), each.has_yerr) for each in bars] == [
        ("uniform", True),
        ("random choice", True),
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["S9"], "neither a file nor one of the scenarios: S1"),
        (["."], "directory"),
        (["S1", "--policy", "greedy"], "'greedy' is unknown"),
        (["S1", "--goal", "minimize"], "apply to a file"),
        (["S1", "--concurrency", 2], "needs --url"),
        (["S1", "--policy", "menu", "--set", "detla=1"], "detla: is no parameter of menu"),
        (["S1", "--policy", "menu", "--set", "delta=nan"], "delta: must be"),
        (["S1", "--set", "delta"], "has no value"),
        (["S1", "--plot", "plot.docx"], "no image format"),
        (["S1", "--plot", "absent/plot.png"], "does not exist"),
        (["S1", "--url", "localhost:8000"], "url: must be"),
        (["S1", "--url", f"http://127.0.0.1:{free_port()}"], "connection to http://127.0.0.1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_named(arguments, words):
    result = simulate(*arguments, "--seeds", 1)
    assert (result.exit_code, result.stdout) == (1, "")
    assert words in result.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a\n1\n", "columns of payoffs"),
        ("a,b\n1,2\n1,n/a\n", "row 3, column 'b'"),
        ("a,b\n1,1e31\n", "column 'b': a payoff is over"),
    ],
)
def test_bad_files_are_named(file, text, words):
    file.write_text(text)
    result = simulate(file)
    assert result.exit_code == 1
    assert words in result.stderr
