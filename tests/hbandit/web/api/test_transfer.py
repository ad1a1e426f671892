import csv
import gzip
import io
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet
import pytest

from tests.support.results import import_rows
from tests.support.server import eventually

UNIFORM = {"name": "uniform"}
TSALLIS = {"name": "tsallis-inf", "loss_scale": 5, "payoff_ceiling": 10}
OFUL = {"name": "oful", "noise_scale": 1, "arm_bound": 2, "theta_bound": 1}
MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "parquet": "application/vnd.apache.parquet",
}
LATER_COLUMNS = [
    "unit",
    "group",
    "control_share",
    "metrics",
    "feedback",
    "weight",
    "allocation",
    "corrected_at",
    "scores",
    "pins",
    "excluded",
    "survival",
]
AWKWARD = ["=1+1", "-5", "'=x", " padded ", 'a,"b"\r\nc', "x;@y", "größe", "\tz"]


def send(server, name, body, format="csv", **options):
    headers = {"Content-Type": MEDIA_TYPES[format]}
    return server.http.post(f"/experiments/{name}/import", content=body, headers=headers, params=options)


def export(server, name, format="jsonl", **options):
    answer = server.http.get(f"/experiments/{name}/decisions", params={"format": format, **options})
    assert answer.headers["content-type"].startswith(MEDIA_TYPES[format])
    return answer.content


def rows_of(server, name, **options):
    return list(map(json.loads, export(server, name, **options).splitlines()))


def observations(server, name):
    return server.get(f"/experiments/{name}")["counts"]["observations"]


def play(server, name, features):
    """Two slots a decision, feedback out of order, and some choices with none."""
    rng = random.Random(1)
    for batch in range(3):
        requests = [
            {
                "experiment": name,
                "decision_id": f"{rng.choice(AWKWARD)}{batch}.{number}",
                "arms": [{"id": arm, "features": features(rng)} for arm in rng.sample(AWKWARD, 4)],
                "context": {"note": rng.choice(AWKWARD), "size": rng.random(), "new": number % 2 == 0},
                "count": 2,
            }
            for number in range(20)
        ]
        reports = [
            {"experiment": name, "decision_id": made["decision_id"], "arm": choice["arm"]}
            | {"payoff": 2 - rng.paretovariate(1.2)}
            for made in server.post("/select/batch", requests=requests)["results"]
            for choice in made["choices"]
        ]
        server.post("/feedback/batch", requests=rng.sample(reports, 35))


@pytest.mark.parametrize(
    ("fields", "features"),
    [
        ({}, lambda rng: {"kind": rng.choice(AWKWARD), "price": rng.random()}),
        ({"policy": TSALLIS}, lambda rng: None),
        ({"policy": OFUL, "dimension": 2}, lambda rng: [rng.random(), -rng.random()]),
    ],
    ids=["auto", "tsallis-inf", "oful"],
)
def test_export_then_import_gives_the_same_state_and_log(server, fields, features):
    source = server.create(**fields)
    play(server, source, features)
    state, learned = server.get(f"/experiments/{source}/state"), rows_of(server, source)[:105]
    assert state["observations"] == 105
    results = server.get(f"/experiments/{source}/results")
    for format, offered in zip(MEDIA_TYPES, ("once", "always", "once"), strict=True):
        copy, file = server.create(**fields), export(server, source, format, offered=offered)
        assert send(server, copy, file, format).json() == {"imported": 105, "duplicates": 0, "skipped": 15}
        assert server.get(f"/experiments/{copy}/state") == state
        assert server.get(f"/experiments/{copy}/results")["arms"] == results["arms"]
        assert rows_of(server, copy) == [row | {"feedback": None} for row in learned]
        assert send(server, copy, file, format).json() == {"imported": 0, "duplicates": 105, "skipped": 15}


def test_exported_text_is_no_formula(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    play(sqlite_server, name, lambda rng: {"kind": "x;=y"})
    text = export(sqlite_server, name, "csv").decode()
    for row in csv.DictReader(io.StringIO(text, newline="")):
        del row["payoff"]
        assert json.loads(row["offered"])[0]["features"] == {"kind": "x;=y"}
        parts = [part for cell in row.values() for part in cell.split(";")]
        assert not any(part.startswith(tuple("=+-@\t\r")) for part in parts)


def test_export_has_each_choice_once_across_pages(server):
    name = server.create(policy=UNIFORM, arms=["a", "b"])
    for start in (0, 600):
        requests = [{"experiment": name, "decision_id": f"{start + at:04}"} for at in range(600)]
        server.post("/select/batch", requests=requests)
    answered = [f"{at:04}" for at in range(599, -1, -1)]
    reports = [{"experiment": name, "decision_id": each, "payoff": 1} for each in answered]
    server.post("/feedback/batch", requests=reports)
    rows = rows_of(server, name)
    assert [row["decision_id"] for row in rows] == answered + [f"{at:04}" for at in range(600, 1200)]
    assert [row["observation_number"] for row in rows] == [*range(1, 601), *[None] * 600]
    assert rows[-1] | {"arm": "a", "decided_at": ""} == {
        "decision_id": "1199",
        "slot": 0,
        "arm": "a",
        "probability": 0.5,
        "payoff": None,
        "status": "pending",
        "decided_at": "",
        "observation_number": None,
        "offered": ["a", "b"],
        "context": {},
        **dict.fromkeys(LATER_COLUMNS),
    }


def test_later_columns_go_out_and_in(sqlite_server):
    server, fields = sqlite_server, {"policy": UNIFORM, "arms": ["a", "b"]}
    later = {"unit": "=7", "control_share": 0.1, "metrics": {"margin": 3.1}, "weight": 2.5}
    rows = [
        later | {"arm": "a", "payoff": 1, "group": "policy"},
        later | {"arm": "old", "payoff": 2, "group": "control"},
    ]
    source, named = server.create(**fields), {name: name for name in [*later, "group"]}
    assert send(server, source, "\n".join(map(json.dumps, rows)), "jsonl", **named).is_success
    exported = rows_of(server, source)
    assert list(exported[0])[10:] == LATER_COLUMNS
    assert all(given.items() <= row.items() for given, row in zip(rows, exported, strict=True))
    for format in MEDIA_TYPES:
        assert send(
            server, copy := server.create(**fields), export(server, source, format), format
        ).is_success
        assert rows_of(server, copy) == exported


def test_the_control_arm_joins_no_offer(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    send(sqlite_server, name, "arm,payoff,group\nold,1,Control\nnew,1,policy\n", group="group")
    assert [row["offered"] for row in rows_of(sqlite_server, name)] == [["old"], ["new"]]


def test_a_decision_that_takes_an_imported_id_is_exported_too(server):
    name = server.create(policy=UNIFORM, arms=["a"])
    send(server, name, "decision_id,arm,payoff\nd,a,1\n")
    server.post("/select", experiment=name, decision_id="d")
    assert [row["status"] for row in rows_of(server, name)] == ["observed", "pending"]


def test_allocations_and_choices_do_not_mix(sqlite_server):
    server = sqlite_server
    book, other = server.create(policy={"name": "portfolio"}), server.create(policy=UNIFORM)
    period = {"weights": {"A": 0.75, "B": 0.25}, "holdings": {}, "payoffs": {"A": 0.5, "B": -1}}
    import_rows(server, book, [{"allocation": period}])
    (row,) = rows_of(server, book)
    assert (row["payoff"], row["allocation"], row["metrics"]) == (0.125, period | {"cost": 0}, None)
    assert "chooses arms" in send(server, other, export(server, book), "jsonl").json()["detail"]
    assert "no column 'allocation'" in send(server, book, "arm,payoff\nA,1\n").json()["detail"]
    short = json.dumps({"allocation": period | {"weights": {"A": 0.5, "B": 0.25}}})
    assert (
        send(server, book, short, "jsonl").json()["detail"].startswith("row 1: weights: they add up to 0.75")
    )


def test_a_nightly_job_fetches_what_is_new_or_corrected(server):
    name = server.create(policy=UNIFORM, arms=["a"])
    send(server, name, "decision_id,arm,payoff\n" + "".join(f"d{at},a,{at}\n" for at in range(1, 6)))
    server.post("/select", experiment=name)

    def fetched(**options):
        return [(row["observation_number"], row["payoff"]) for row in rows_of(server, name, **options)]

    def correct(decision_id, payoff):
        server.post(
            f"/experiments/{name}/corrections", payoffs=[{"decision_id": decision_id, "payoff": payoff}]
        )

    assert (fetched(after=3), fetched(after=9)) == ([(4, 4), (5, 5)], [])
    correct("d1", -1)
    since = rows_of(server, name)[0]["corrected_at"]
    correct("d2", None)
    correct("d5", 50)
    assert fetched(after=4, corrected_after=since) == fetched(corrected_after=since) == [(2, None), (5, 50)]
    assert fetched(after=3, corrected_after="2020-01-01") == [(1, -1), (2, None), (4, 4), (5, 50)]
    file, copy = export(server, name, after=0), server.create(policy=UNIFORM)
    assert json.loads(file.splitlines()[1])["status"] == "void"
    assert send(server, copy, file, "jsonl").json() == {"imported": 4, "duplicates": 0, "skipped": 1}


def test_an_export_has_the_parts_of_open_windows_and_late_ones(server):
    name = server.create(policy=UNIFORM, arms=["a"], feedback={"aggregate": "sum"})

    def give(part, payoff):
        server.post("/feedback", experiment=name, decision_id="d", feedback_id=part, payoff=payoff)

    def parts():
        (row,) = rows_of(server, name)
        return row["payoff"], [
            (each["feedback_id"], each["payoff"], each["status"]) for each in row["feedback"]
        ]

    server.post("/select", experiment=name, decision_id="d")
    give("order", 30)
    assert parts() == (None, [("order", 30, "recorded")])
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{name}')"
    server.sql(f"UPDATE decisions SET closes_at = decided_at WHERE {own}")
    server.post(f"/experiments/{name}/corrections", payoffs=[{"decision_id": "d", "payoff": 25}])
    give("refund", -30)
    assert parts() == (25, [("order", 30, "recorded"), ("refund", -30, "late")])


def test_each_arm_set_can_be_written_once(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b", "c"])
    sqlite_server.post("/select", experiment=name, count=3)
    rows = rows_of(sqlite_server, name, offered="once")
    assert [row["offered"] for row in rows] == [["a", "b", "c"], None, None]
    assert len({row["offered_id"] for row in rows}) == 1


def test_parquet_has_types(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    send(sqlite_server, name, gzip.compress(b"arm,payoff,decided_at\na,1.5,2026-01-02T03:04:05.678901Z\n"))
    (row,) = pyarrow.parquet.read_table(io.BytesIO(export(sqlite_server, name, "parquet"))).to_pylist()
    assert (row["payoff"], row["observation_number"], row["offered"]) == (1.5, 1, '["a"]')
    assert row["decided_at"].isoformat() == "2026-01-02T03:04:05.678901+00:00"


def test_duplicates_that_disagree_are_named(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    filler = "".join(f"n{at},a,0\n" for at in range(1100))
    file = f"decision_id,arm,payoff\nx,a,1\nx,a,1\nx,b,1\ny,a,1\n{filler}y,a,2\n"
    assert "rows 2 and 4 give the decision 'x'" in send(sqlite_server, name, file).json()["detail"]
    (warning,) = send(sqlite_server, name, file, duplicates="first").json()["warnings"]
    assert "slot: row 4 ('x'); row 1106 ('y'). " in warning["message"]
    (warning,) = send(sqlite_server, name, "decision_id,arm,payoff\ny,a,3\n").json()["warnings"]
    assert "slot: row 2 ('y')." in warning["message"]


def test_dropped_events_count_in_an_evaluation(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    event = {"_labelIndex": 0, "_label_probability": 1, "c": {"_multi": [{}]}}
    events = [event | {"_label_cost": -1}, event | {"_label_cost": 0, "pdrop": 0.75}] * 50
    import_rows(sqlite_server, name, events)
    found = sqlite_server.post(f"/experiments/{name}/evaluate", policy=UNIFORM)
    assert found["logged_mean"] == pytest.approx(0.2)


def test_an_empty_log_goes_out_and_in_if_it_has_a_header(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    assert "the file is empty" in send(sqlite_server, name, b"", "jsonl").json()["detail"]
    for format in ("csv", "parquet"):
        file = export(sqlite_server, name, format)
        assert send(sqlite_server, name, file, format).json() == {"imported": 0, "duplicates": 0}


def test_rows_are_learned_in_the_order_of_their_numbers(server):
    name = server.create(policy=UNIFORM)
    numbers = random.Random(2).sample(range(1, 1201), 1200)
    file = "arm,payoff,observation_number\nb,-1,\n" + "".join(f"a,{each},{each}\n" for each in numbers)
    assert send(server, name, file).json() == {"imported": 1201, "duplicates": 0}
    rows = rows_of(server, name)
    assert [row["payoff"] for row in rows] == [*range(1, 1201), -1]
    assert rows[0]["offered"] == ["a", "b"]


def test_a_repeated_choice_counts_once(server):
    name = server.create(policy=UNIFORM, arms=["a", "b"])
    server.post("/select", experiment=name, decision_id="waiting")
    filler = "".join(f"n{at},0,a,0\n" for at in range(600))
    file = "decision_id,slot,arm,payoff\nx,0,a,1\nx,1,b,2\nx,0,a,3\nwaiting,0,a,4\n"
    file += f"{filler}x,1,b,5\n,,a,6\n,,a,6\n"
    report = send(server, name, file, duplicates="first").json()
    assert (report["imported"], report["duplicates"]) == (604, 3)
    assert [row["payoff"] for row in rows_of(server, name) if row["payoff"]] == [1, 2, 6, 6]
    assert server.post("/feedback", experiment=name, decision_id="waiting", payoff=1)["status"] == "recorded"


def test_one_file_sent_several_times_at_once_counts_once(server):
    name = server.create(policy=UNIFORM, arms=["a"])
    file = "decision_id,arm,payoff\n" + "".join(f"{at},a,1\n" for at in range(1100))
    with ThreadPoolExecutor(3) as pool:
        reports = list(pool.map(lambda _: send(server, name, file).json(), range(3)))
    assert [sum(report[count] for report in reports) for count in ("imported", "duplicates")] == [1100, 2200]
    assert observations(server, name) == 1100


def test_a_late_fault_imports_nothing_and_leaves_nothing(server):
    name = server.create(policy=UNIFORM, arms=["a"])
    answer = send(server, name, "arm,payoff\n" + "a,1\n" * 1200 + "a,oops\n")
    assert answer.status_code == 422
    assert answer.json()["detail"].startswith("row 1202, column 'payoff': 'oops' is not a number")
    assert observations(server, name) == 0
    eventually(lambda: not server.sql("SELECT 1 FROM staged_rows LIMIT 1"))


@pytest.mark.parametrize(
    ("policy", "file", "detail"),
    [
        (TSALLIS, "arm,payoff\na,1\n", "row 2, column 'probability'"),
        (UNIFORM, "arm,payoff\na,1\nc,1\n", "row 3, column 'arm': 'c' is not among the experiment's arms"),
        (UNIFORM, 'arm,payoff,offered\na,1,"[""b""]"\n', "row 2, column 'arm': 'a' is not among the offered"),
        (UNIFORM, 'arm,payoff,offered\na,1,"[""a"",""a""]"\n', "row 2, column 'offered': the id 'a' is rep"),
        (OFUL, 'arm,payoff,offered\nc,1,"[""c""]"\n', "row 2, column 'offered'"),
    ],
)
def test_rows_are_checked_against_the_experiment(sqlite_server, policy, file, detail):
    answer = send(sqlite_server, sqlite_server.create(policy=policy, arms=["a", "b"]), file)
    assert (answer.status_code, answer.json()["detail"][: len(detail)]) == (422, detail)


@pytest.mark.parametrize("policy", [None, TSALLIS, OFUL], ids=["auto", "tsallis-inf", "oful"])
def test_an_import_warm_starts_the_policy(sqlite_server, policy):
    name = sqlite_server.create(arms=["a", "b"], **({"policy": policy} if policy else {}))
    file = "Item;Revenue;P\r\n" + "".join(f"a;0,{at % 7};0,5\r\nb;9,{at % 5};0,5\r\n" for at in range(300))
    assert send(sqlite_server, name, file, arm="item", payoff="revenue", probability="p").is_success
    assert sqlite_server.post("/select", experiment=name, explain=True)["probabilities"]["b"] > 0.8


def test_a_frozen_experiment_learns_an_import_on_resuming(sqlite_server):
    name = sqlite_server.create(policy=UNIFORM)
    sqlite_server.http.patch(f"/experiments/{name}", json={"status": "frozen"})
    assert send(sqlite_server, name, "arm,payoff\na,1\n").json()["imported"] == 1
    assert sqlite_server.get(f"/experiments/{name}/state")["observations"] == 0
    sqlite_server.http.patch(f"/experiments/{name}", json={"status": "running"})
    assert sqlite_server.get(f"/experiments/{name}/state")["observations"] == 1


def test_bad_requests_are_refused(sqlite_server):
    name, http = sqlite_server.create(policy=UNIFORM), sqlite_server.http
    assert send(sqlite_server, "absent", "arm,payoff\n").status_code == 404
    assert http.get("/experiments/absent/decisions").status_code == 404
    assert http.get(f"/experiments/{name}/decisions?format=xml").status_code == 422
    assert "reward: is not a known" in send(sqlite_server, name, "arm,payoff\n", reward="x").json()["detail"]
    assert http.post(f"/experiments/{name}/import", content="arm,payoff\n").json()["code"] == "unknown_format"


def test_abandoned_exports_cost_no_database_connection(postgres_server):
    server = postgres_server
    name = server.create(policy={"name": "uniform"})
    import_rows(server, name, [{"arm": "a", "payoff": number} for number in range(6000)])
    connections = (
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
        "AND backend_type = 'client backend' AND query NOT LIKE '%pg_stat_activity%' AND query <> ''"
    )
    before = set(server.sql(connections))
    for attempt in range(40):
        with server.http.stream("GET", f"/experiments/{name}/decisions"):
            # So that the caller leaves at different points of the reading.
            time.sleep(attempt / 1000)
    assert len(server.http.get(f"/experiments/{name}/decisions").text.splitlines()) == 6000
    assert before and before <= set(server.sql(connections))
