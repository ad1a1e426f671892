import json

import pytest
from typer.testing import CliRunner

from hbandit.cli import main
from hbandit.contract import limits
from hbandit.files.read.corrections import checked_requests

HEADER = "decision_id,payoff,arm\n"


@pytest.fixture
def shop(sqlite_server):
    """Has the decisions a to e, each with the payoff 1."""
    name = sqlite_server.create(policy={"name": "uniform"})
    log = HEADER + "".join(f"{key},1,mug\n" for key in "abcde")
    sqlite_server.http.post(
        f"/experiments/{name}/import", content=log, headers={"Content-Type": "text/csv"}
    ).raise_for_status()
    return name


@pytest.fixture
def correct(sqlite_server, shop):
    def correct(text, *options):
        command = ["correct", shop, "-", *options, "--url", sqlite_server.url]
        done = CliRunner().invoke(main, command, input=text, catch_exceptions=False)
        rows = sqlite_server.http.get(f"/experiments/{shop}/decisions").iter_lines()
        return done, [json.loads(row)["payoff"] for row in rows]

    return correct


def test_a_file_sets_and_voids_payoffs_and_may_be_sent_again(shop, correct):
    text = "Order;Net\na;2,50\nb;\na;2,5\nc;1\n"
    options = ["--column=decision_id=Order", "--column=payoff=Net", "--void-blanks"]
    for corrected in (2, 0):
        done, payoffs = correct(text, *options)
        assert (done.stdout, payoffs) == (f"{shop}: sent 4, corrected {corrected}\n", [2.5, None, 1, 1, 1])


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("d,,", "row 5: the payoff is blank"),
        ("d,much,", "row 5, column 'payoff'"),
        ("d,1e300,", "row 5"),
        ("d" * 257 + ",1,", "row 5, decision_id: must have at most 256"),
        ("a,3,", "rows 2 and 5 give the decision 'a' different payoffs"),
        ("a,3,mug", "rows 2 and 5"),
        ("b,3,mug", "rows 3 and 5"),
    ],
    ids=lambda value: value[:12],
)
def test_a_fault_in_a_later_request_is_found_before_any_is_sent(correct, monkeypatch, last, cause):
    monkeypatch.setattr(limits, "CORRECTIONS", 2)
    done, payoffs = correct(f"{HEADER}a,2,\nb,2,mug\nc,2,\n{last}\n")
    assert (done.exit_code, payoffs) == (1, [1] * 5)
    assert cause in done.stderr and "Nothing was changed" in done.stderr


def test_a_refusal_names_its_row_and_those_in_force(correct, monkeypatch):
    monkeypatch.setattr(limits, "CORRECTIONS", 2)
    done, payoffs = correct(f"{HEADER}a,2,\nb,2,\n\nc,2,\nunknown,2,\ne,2,\n")
    assert (done.exit_code, payoffs) == (1, [2, 2, 1, 1, 1])
    assert "row 6, decision_id: there is no decision 'unknown'" in done.stderr
    assert "The rows before row 5 are in force" in done.stderr


def test_the_arms_of_one_decision_may_differ_and_long_ids_make_smaller_requests():
    rows = [(n, {"decision_id": "é" * 256, "arm": f"{n:é>256}", "payoff": n}) for n in range(6000)]
    with checked_requests(rows, void_blanks=False) as found:
        requests = list(found)
    assert [row for request in requests for row in request] == rows
    assert max(len(json.dumps(request)) for request in requests) < limits.BODY_BYTES < len(json.dumps(rows))
