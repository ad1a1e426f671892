import csv
import io
import json
import re
from datetime import UTC, datetime

import pytest

from hbalgo import InvalidInput
from hbandit.contract.transfer import EXPORT_SIGNATURE, ImportOptions
from hbandit.files.read.log import Reader

EVENT = {
    "_label_cost": -2.5,
    "_label_probability": 0.2,
    "_labelIndex": 2,
    "EventId": "e1",
    "Timestamp": "2024-01-01T00:00:00.2500000Z",
    "a": [2, 3, 1],
    "p": [0.7, 0.2, 0.1],
    "c": {
        "FromUrl": [{"user": {"country": "DE"}}],
        "device": {"mobile": True},
        "_multi": [
            {"_tag": "tea"},
            {"i": {"constant": 1, "id": "juice"}, "j": [{"price": 3}]},
            {"_tag": "coffee", "taste": {"roast": "dark"}},
            {"_tag": "excluded"},
        ],
    },
}


def read(text, format="csv", **options):
    reader = Reader(io.BytesIO(text.encode()), ImportOptions(format=format, **options))
    return [row.model_dump(exclude_defaults=True) for _, row in reader]


def test_a_saved_csv_file_reads_as_json_lines_do():
    saved = "\ufeffOrders\r\n\r\nDecision ID;ARM;Payoff ;Slot;Note\r\n7;a;1,5;1,0;x\r\n;;;;\r\n;b;-2;;\r\n"
    lines = '{"decision_id": 7, "Arm": "a", "payoff": 1.5, "slot": 1}\r\n\n'
    lines += '{"arm": "b", "payoff": -2, "slot": null}'
    expected = [{"decision_id": "7", "arm": "a", "payoff": 1.5, "slot": 1}, {"arm": "b", "payoff": -2}]
    assert read(saved) == read(lines, "jsonl") == expected


def test_columns_can_be_named_left_out_or_read_as_context():
    options = {"arm": "slot", "payoff": "click", "decided_at": "", "context_column": ["land", "age", "new"]}
    expected = [{"arm": "top", "payoff": 1, "context": {"land": "DE", "age": 31, "new": True}}]
    assert read("slot,click,decided_at,land,age,new\ntop,1,noon,DE,31,TRUE\n", **options) == expected
    line = '{"slot": "top", "click": 1, "decided_at": "noon", "land": "DE", "age": 31, "new": true}'
    assert read(line, "jsonl", **options) == expected


@pytest.mark.parametrize(
    "time",
    [
        *("2024-01-01T00:00:00Z", "2024-01-01 01:00+01:00", "2024/01/01", "2024-01-01 00:00:00.000000 UTC"),
        *("1704067200", "1704067200000", "1704067200000000", "1704067200000000000", "1.7040672000E9"),
        *("01.01.2024 00:00", "12/31/2023 7:00 PM -0500", "1 Jan 2024", '"Mon, 01 Jan 2024 00:00:00 GMT"'),
        "Mon Jan 01 2024 01:00:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_times(time):
    assert read(f"arm,payoff,decided_at\na,1,{time}\n")[0]["decided_at"] == 1704067200


@pytest.mark.parametrize("time", ["20260102143000", "202601021430", "20260102T1430", "2026-01-02 15:30+01"])
def test_compact_times(time):
    assert read(f"arm,payoff,decided_at\na,1,{time}\n")[0]["decided_at"] == 1767364200


@pytest.mark.parametrize("rows", ["sum,1\nmax,2\nsum,3", "min,1\nmedian,2\nmax,3", "a,1\nsum,1\nb,2"])
def test_an_arm_may_be_called_sum(rows):
    assert len(read(f"arm,payoff\n{rows}\n")) == 3


def test_an_arm_of_the_experiment_is_no_row_of_totals():
    reader = Reader(io.BytesIO(b"arm,payoff\na,1\na,2\nTotal,3\n"), ImportOptions(), ["a", "Total"])
    assert (len(list(reader)), reader.warnings) == (3, [])


@pytest.mark.parametrize(
    ("cell", "payoff"),
    [('"12.5"', 12.5), ("true", 1), ('"FALSE"', 0), ('"Wahr"', 1), ('"FAUX"', 0), ('"2.5%"', 0.025)],
)
def test_payoffs_in_quotes_and_booleans(cell, payoff):
    expected = [{"arm": "a", "payoff": payoff}]
    assert read(f'{{"arm": "a", "payoff": {cell}}}', "jsonl") == read(f"arm,payoff\na,{cell}\n") == expected


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_json_array(indent):
    rows = [{"arm": "a", "payoff": 1, "context": {}}, {"arm": "b", "payoff": 2}]
    assert read(json.dumps(rows, indent=indent), "jsonl") == rows
    assert read("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]", "jsonl") == rows


@pytest.mark.parametrize(
    ("cells", "types", "values"),
    [
        (["1234", "04321"], [], ["1234", "04321"]),
        (["1234", "12E3"], [], ["1234", "12E3"]),
        (["S", "42"], [], ["S", "42"]),
        (["NA", "DE"], [], ["NA", "DE"]),
        (["1.50", "true"], ["x:text"], ["1.50", "true"]),
        (["1", "12345678901234567"], [], ["1", "12345678901234567"]),
        (["0,5", "1.234"], [], [0.5, 1234]),
        (["1.2E+04", "0"], [], [12000, 0]),
        (["1234", "1235"], ["X:text"], ["1234", "1235"]),
        (["007", "12E3"], ["x:number"], [7, 12000]),
        (["1", "no"], ["x:boolean"], [True, False]),
    ],
)
def test_a_column_has_one_type_however_late_it_shows(cells, types, values):
    file = "arm;payoff;x\n" + f"a;1;{cells[0]}\n" * 1100 + f"a;1;{cells[1]}\n"
    rows = read(file, context_column=["x"], context_type=types)
    assert [rows[0]["context"]["x"], rows[-1]["context"]["x"]] == values


@pytest.mark.parametrize(
    ("slots", "options", "expected"),
    [
        ([2, 1], {}, [1, 0]),
        ([1, 2, 0], {}, [1, 2, 0]),
        ([1, 2], {"first_slot": 0}, [1, 2]),
        ([2], {"first_slot": 1}, [1]),
    ],
)
def test_slots_may_count_from_one(slots, options, expected):
    rows = read("arm,payoff,slot\n" + "".join(f"a,1,{slot}\n" for slot in slots), **options)
    assert [row.get("slot", 0) for row in rows] == expected


def test_later_columns_are_read_only_if_named_or_in_an_export():
    file = "arm,payoff,unit,group,weight\na,1,kg,B,70\n"
    assert read(file, unit="") == [{"arm": "a", "payoff": 1}]
    assert read(file, unit="unit") == [{"arm": "a", "payoff": 1, "unit": "kg"}]
    exported = dict.fromkeys(EXPORT_SIGNATURE) | {"arm": "a", "payoff": 1, "unit": "u", "weight": 2}
    assert read(json.dumps(exported), "jsonl", weight="") == [{"arm": "a", "payoff": 1, "unit": "u"}]


@pytest.mark.parametrize(
    ("field", "name", "cell"),
    [("unit", "Unit", "u7"), ("group", "group", "Control"), ("group", "GROUP", "policy")],
)
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_unit_or_a_control_group_is_never_left_out_in_silence(format, field, name, cell):
    row = {"arm": "a", "payoff": 1}
    file = f"arm,payoff,{name}\na,1,{cell}\n" if format == "csv" else json.dumps(row | {name: cell})
    with pytest.raises(InvalidInput, match=f"`{field}={name}`, or leave it out with `{field}=`"):
        read(file, format)
    assert read(file, format, **{field: ""}) == [row]
    assert read(file, format, **{field: field}) == [row | {field: cell.lower()}]
    assert read(file, format, arm=name) == [row | {"arm": cell}]


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("arm,payoff,x\nCup,1,\ncup,2,\n", "similar_arms", "'Cup' (row 2) and 'cup' (row 3)"),
        ("arm,payoff,x\nth\xe9,1,\nthe\u0301,2,\n", "similar_arms", r"'th\xe9' (row 2) and 'the\u0301'"),
        ("arm,payoff,x\na,1,XL\na,2,31\n", "mixed_column", "'x' is mostly words"),
        ("arm,payoff,x,slot\na,1,,1\n", "slots_from_one", "count from 1"),
        ("arm,payoff,x,slot\na,1,,3\n", "no_first_slot", "lowest slot is 3"),
    ],
)
def test_what_may_be_misread_has_a_warning(text, code, words):
    reader = Reader(io.BytesIO(text.encode()), ImportOptions(context_column=["x"]))
    assert len(list(reader)) == text.count("\n") - 1
    ((found, message),) = map(dict.values, reader.warnings)
    assert found == code and words in message


def choices(*events):
    rows = read("\n".join(each if isinstance(each, str) else json.dumps(each) for each in events), "jsonl")
    return [(row["arm"], row["probability"], row["payoff"], row["offered"]) for row in rows]


def test_dsjson_passes_over_what_vowpal_wabbit_does():
    unlabelled = {"c": EVENT["c"]}
    others = ['[{"offset": 4}]', EVENT, "-- restart --", EVENT | {"a": []}, EVENT | {"pdrop": 1}, unlabelled]
    assert choices(*others) == choices(EVENT)


def test_a_dsjson_event_stands_for_those_that_were_dropped():
    assert read(json.dumps(EVENT | {"pdrop": 0.75}), "jsonl")[0]["weight"] == 4


def test_dsjson_actions_are_known_by_their_places():
    event = {"_label_cost": -1, "_label_probability": 0.2, "_labelIndex": 2, "p": [0.5, 0.3, 0.2]}
    bare, repeated = {"_multi": [{}, {}, {}]}, {"_multi": [{"_tag": "x"}, {"_tag": "y"}, {"_tag": "x"}]}
    assert choices(event | {"a": [0, 1, 2], "c": bare}, event | {"a": [3, 1, 2], "c": repeated}) == [
        ("3", 0.2, 1, ["1", "2", "3"]),
        ("x#2", 0.2, 1, ["x", "y", "x#2"]),
    ]


def test_dsjson_with_several_slots():
    first, second = {"_a": [1, 0], "_p": [0.6, 0.4]}, {"_a": [0, 2], "_p": [0.9, 0.1]}
    ranked = {
        "c": {"_multi": [{}, {}, {}]},
        "_outcomes": [first | {"_label_cost": -3}, second | {"_label_cost": 0}],
    }
    assert choices(ranked) == [("2", 0.6, 3, ["1", "2"]), ("1", 0.9, 0, ["1", "2", "3"])]
    actions = [{"_slot_id": slot} for slot in (0, 0, 1, 1)]
    slate = {"_label_cost": -5, "c": {"_multi": actions}, "_outcomes": [first, {"_a": 0, "_p": 0.7}]}
    assert choices(slate) == [("2", 0.6, 5, ["1", "2"]), ("3", 0.7, 5, ["2", "3", "4"])]


@pytest.mark.parametrize("format", ["jsonl", "dsjson"])
def test_dsjson(format):
    events = [EVENT, EVENT | {"_skipLearn": True}, {"RewardValue": 1, "EventId": "e0"}]
    assert read("\n".join(map(json.dumps, events)), format) == [
        {
            "decision_id": "e1",
            "arm": "coffee",
            "payoff": 2.5,
            "probability": 0.2,
            "decided_at": 1704067200.25,
            "offered": [
                "tea",
                {"id": "juice", "features": {"price": 3}},
                {"id": "coffee", "features": {"taste.roast": "dark"}},
            ],
            "context": {"user.country": "DE", "device.mobile": True},
        }
    ]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"_label_cost": "1"}, "_label_cost"),
        ({"_label_cost": 1e31}, "_label_cost"),
        ({"_labelIndex": 4}, "_labelIndex"),
        ({"_labelIndex": -1}, "_labelIndex"),
        ({"a": [0, 1, 2]}, "a"),
        ({"a": [1, 2, 4]}, "a"),
        ({"p": [1]}, "p"),
        ({"p": [1, 0, 0]}, "p"),
        ({"c": []}, "c._multi"),
        ({"c": {"_multi": [{}, 1, {}]}}, "c._multi[1]"),
        ({"_outcomes": []}, "_outcomes"),
        ({"_outcomes": [{"_a": [4], "_p": [1]}]}, "_outcomes[0]._a"),
        ({"pdrop": 1.5}, "pdrop"),
    ],
)
def test_a_fault_in_dsjson_is_named_in_its_own_terms(change, field):
    with pytest.raises(InvalidInput, match=re.escape(f"row 2, field '{field}':")):
        read(f"{json.dumps(EVENT)}\n{json.dumps(EVENT | change)}", "jsonl")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("item;payoff\na;1\n", {}, "row 1: the header has no column 'arm', only 'item', 'payoff'"),
        ("arm,payoff\na,1\n", {"probability": "p"}, "no column 'p'"),
        ("arm,cash\na,\n", {"payoff": "cash"}, "row 2, column 'cash': is required"),
        ("arm,payoff\na,1e31\n", {}, "row 2, column 'payoff': must be at most"),
        ("arm,payoff\na\0,1\n", {}, "row 2, column 'arm': must not contain the NUL"),
        ("arm,payoff,probability\na,1,0\n", {}, "row 2, column 'probability': must be above 0"),
        ("arm,payoff,slot\na,1,0.5\n", {}, "row 2, column 'slot'"),
        ("arm,payoff,context\na,1,DE\n", {}, "row 2, column 'context': must be JSON"),
        (
            'arm,payoff,context\na,1,"{""x"":NaN}"\n',
            {},
            "row 2, column 'context.x': must be a finite",
        ),
        ("arm,payoff,decided_at\na,1,01/02/2024\n", {}, "row 2, column 'decided_at': '01/02/2024' is not"),
        ("arm,payoff,decided_at\na,1,45000.5\n", {}, "row 2, column 'decided_at'"),
        ("arm,payoff,decided_at\na,1,2026010214300\n", {}, "would be in the year 2034"),
        ("arm,payoff,decided_at\na,1,9999-12-31\n", {}, "would be in the year 9999"),
        ('arm,payoff,x\na,2.345,"1,5"\n', {"context_column": ["x"]}, "column 'payoff': '2.345' is ambiguous"),
        ("arm;payoff;probability\na;2.345;0.5\n", {}, "row 2, column 'payoff': '2.345' is ambiguous"),
        (
            "arm,payoff,x\na,1,no\n",
            {"context_column": ["x"], "context_type": ["x:number"]},
            "column 'x': 'no'",
        ),
        ("arm,payoff\na,1\n", {"context_type": ["x:text"]}, "context_type: must be"),
        ("arm,payoff,set\na,1,s1\n", {"offered_id": "set"}, "row 2, column 'set': no earlier row"),
        ("id,arm,payoff\n1,a,1\nSum,,1\n", {}, "row 3: this looks like a row of totals"),
        ("arm,payoff\na,1\nb,2\nAverage,1.5\nMax,2\n", {}, "row 4: this looks like a row of"),
        ("arm,payoff\na,1\nb,2\nTotal,3\n", {}, "row 4: this looks like a row of totals"),
        ('\n{"arm": "a", "payoff": NaN}', {"format": "jsonl"}, "row 2, field 'payoff': must be a finite"),
        ('{"arm": "a", "payoff": "one"}', {"format": "jsonl"}, "row 1, field 'payoff'"),
        ('{"arm": "a", "payoff": 1', {"format": "jsonl"}, "row 1: is not valid JSON"),
        ("[" * 5000, {"format": "jsonl"}, "row 1: is not valid JSON"),
        ('[["a", 1]]', {"format": "jsonl"}, "row 1: is not a JSON object"),
        ('{"arm": "a", "payoff": 1}', {"format": "jsonl", "slot": "place"}, "no row has the field 'place'"),
    ],
)
def test_a_fault_is_named_with_its_place(text, options, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        read(text, **options)


def days(*cells, **options):
    rows = read("arm,payoff,decided_at\n" + "".join(f"a,1,{cell}\n" for cell in cells), **options)
    return [f"{datetime.fromtimestamp(row['decided_at'], UTC):%b %d}" for row in rows]


def test_the_order_of_day_and_month_is_shown_by_the_column_or_named():
    assert days("01/02/2024", "13/02/2024") == ["Feb 01", "Feb 13"]
    assert days("01/02/2024", "01/13/2024") == ["Jan 02", "Jan 13"]
    assert days("01/02/2024", date_order="mdy") == ["Jan 02"]
    for cells in (
        ["01/02/2024"],
        ["13/01/2024", "01/13/2024"],
        ["Jan 2024"],
        ["9:30"],
        ["1 Jan 2024 9:00 CST"],
    ):
        with pytest.raises(InvalidInput, match="column 'decided_at'"):
            days(*cells)


@pytest.mark.parametrize(
    "rows",
    [
        "1,a,1\n2,b,2\n,Total,99",
        ",Grand Total,3\n1,a,1\n2,b,2",
        "1,a,1\n,a Total,1\n2,b,2",
        "1,a,1\nSubtotal,a,1\n2,b,2",
        "1,a,1\n2,b,2\n3,Gesamt,3",
        "1,a,1\n2,b,2\n3,Average,7",
        "1,a,1\n2,b,2\n3,TOTAL (2 orders),3",
    ],
)
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_row_of_totals_is_never_learned(rows, format):
    file = "decision_id,arm,payoff\n" + rows
    if format == "jsonl":
        file = "\n".join(map(json.dumps, csv.DictReader(io.StringIO(file))))
    with pytest.raises(InvalidInput, match="looks like a row of totals"):
        read(file, format)


def test_a_word_such_as_total_may_be_data():
    assert len(read("scope,arm,payoff\ntotal,a,1\npart,Total Recall,2\ntotal,b,1\n")) == 3
    assert len(read("arm,payoff,decided_at\na,1,2024-01-01\nTotal,2,2024-01-01\n")) == 2


@pytest.mark.parametrize(
    "note", ["(2 rows)", "Source: the shop", "Made on 3 May,,", "# end", "By us, in May"]
)
def test_what_is_no_part_of_the_table_is_left_out(note):
    file = f"arm,payoff,x\n---,---,---\na,1,\narm,payoff,x\nb,2,\n\n{note}\n"
    reader = Reader(io.BytesIO(file.encode()), ImportOptions())
    assert [row.arm for _, row in reader] == ["a", "b"]
    assert [warning["code"] for warning in reader.warnings] == ["notes_left_out"]
    with pytest.raises(InvalidInput, match=r"row 7: .* is no row of the table"):
        read(file + "c,3,\n")


@pytest.mark.parametrize("marker", ["N/A", "NA", "#N/A", "null", "NaN", "-", "\\N"])
def test_a_marker_among_numbers_is_a_blank(marker):
    rows = read(f"arm,payoff,x,y\na,1,{marker},true\na,1,31,{marker}\n", context_column=["x", "y"])
    assert [row["context"] for row in rows] == [{"y": True}, {"x": 31}]


@pytest.mark.parametrize(
    ("payoff", "cells", "values"),
    [
        ("1", ["12", "7"], [12, 7]),
        ("1", ["01234", "12345"], ["01234", "12345"]),
        ("1", ["true", "false"], [True, False]),
        (1, ["12", "12.5"], [12, 12.5]),
        (1, ["12", 7], [12, 7]),
        (1, ["12,5", "1.310,75"], [12.5, 1310.75]),
        (1, [".5", "5%"], [0.5, 0.05]),
        (1, ["12", "7"], ["12", "7"]),
        (1, ["1.2", "1.2.1"], ["1.2", "1.2.1"]),
        (1, [7, "high"], [7, "high"]),
    ],
)
def test_numbers_in_quotes_are_numbers(payoff, cells, values):
    file = "\n".join(json.dumps({"arm": "a", "payoff": payoff, "context": {"x": x}, "y": x}) for x in cells)
    found = [row["context"] for row in read(file, "jsonl", context_column=["y"])]
    assert found == [{"x": value, "y": value} for value in values]
    assert read(file, "jsonl", context_type=["x:text"])[0]["context"] == {"x": str(cells[0])}


def test_an_exports_rows_are_taken_as_they_are():
    row = {"arm": "Total", "payoff": 1, "unit": "#N/A", "context": {"version": "1.10", "x": "#N/A"}}
    assert read(json.dumps(dict.fromkeys(EXPORT_SIGNATURE) | row), "jsonl") == [row]


def test_rows_that_share_an_id_agree_or_are_settled():
    file = "decision_id,arm,payoff\nx,a,1\ny,a,5\nx,a,2\n"
    with pytest.raises(InvalidInput, match="rows 2 and 4 give the decision 'x' different payoffs"):
        read(file)
    assert [row["payoff"] for row in read(file, duplicates="sum")] == [3, 5, 3]
    assert [row["payoff"] for row in read(file, duplicates="first")] == [1, 5, 2]
    with pytest.raises(InvalidInput, match="different arms"):
        read(file + "y,b,5\n", duplicates="sum")
    lines = "decision_id,arm,payoff,sku\nx,a,5,mug\nx,a,5,{}\n".format
    assert [row["payoff"] for row in read(lines("mug"))] == [5, 5]
    with pytest.raises(InvalidInput, match=r"different cells; add them up"):
        read(lines("cup"))


@pytest.mark.parametrize("label", ["Overall", "(all)", "All arms"])
def test_a_last_row_for_all_arms_is_refused(label):
    with pytest.raises(InvalidInput, match="row 5: this looks like a row of totals"):
        read(f"arm,payoff\na,1\nb,2\nb,4\n{label},7\n")


def test_numbers_in_quotes_may_have_an_exponent_and_no_word_among_them():
    def file(*cells):
        return "".join(json.dumps({"arm": "a", "payoff": 1, "context": {"x": each}}) + "\n" for each in cells)

    assert [row["context"]["x"] for row in read(file("12.5", "1e-05"), format="jsonl")] == [12.5, 1e-5]
    with pytest.raises(InvalidInput, match="'unknown' is a word among numbers"):
        read(file("12.5", "unknown", "3"), format="jsonl")


def test_ticks_of_dotnet_are_not_taken_for_nanoseconds():
    with pytest.raises(InvalidInput, match="is not a time"):
        read("arm,payoff,decided_at\na,1,639080397000000000\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arm,payoff,x\n#N/A,1,\n", "row 2, column 'arm': '#N/A' stands for no value"),
        ("arm,payoff,x,decision_id\na,1,,1.23457E+18\n", "has lost its last digits"),
        ("arm,payoff,x\na,1,#REF!\n", "row 2, column 'x': #REF! is a formula's error"),
        ("arm,payoff,x\na,1,1\na,1,old\na,1,2\n", "row 3, column 'x': 'old' is a word among numbers"),
    ],
)
def test_a_cell_that_stands_for_no_value_is_no_name(text, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        read(text, context_column=["x"])


@pytest.mark.parametrize("text", ["", "\n \n", "[]"])
def test_an_empty_file_of_json_is_refused(text):
    with pytest.raises(InvalidInput, match="is empty"):
        read(text, "jsonl")


LABEL = {"Action": 2, "Cost": -3, "Probability": 0.8}


@pytest.mark.parametrize(
    ("in_event", "in_shared", "in_action"),
    [
        ({}, {}, {"_label": LABEL}),
        ({}, {}, {"_label": "0:-3:0.8"}),
        ({}, {"_label_Cost": -3, "_label_Probability": 0.8, "_labelIndex": 1}, {}),
        ({"_label": LABEL, "_labelIndex": 1}, {}, {}),
    ],
)
def test_a_dsjson_label_is_found_wherever_it_stands(in_event, in_shared, in_action):
    event = {"a": [2, 1], "p": [0.8, 0.2], "c": {"_multi": [{}, in_action]} | in_shared} | in_event
    assert choices(event) == [("2", 0.8, 3, ["1", "2"])]


def test_a_dsjson_slot_is_offered_only_what_it_includes():
    outcomes = [{"_a": 1, "_p": 0.5, "_label_cost": -1}]
    event = {"c": {"_multi": [{}, {}, {}], "_slots": [{"_inc": [1, 2]}]}, "_outcomes": outcomes}
    assert choices(event) == [("2", 0.5, 1, ["2", "3"])]


def test_dsjson_has_words_and_long_vectors_as_features():
    def context(**features):
        return read(json.dumps(EVENT | {"c": {"_multi": [{}] * 3, **features}}), "jsonl")[0]["context"]

    assert context(query={"_text": "red  shoes"}) == {"query._text=red": True, "query._text=shoes": True}
    assert context(e=[0.5] * 1536) == {"e": [0.5] * 1024, "e#2": [0.5] * 512}


def test_scores_are_read_unasked_only_if_they_are_an_object():
    file = 'arm,payoff,scores\na,1,"{""a"": 0.5}"\nb,1,7\n'
    assert [row.get("scores") for row in read(file)] == [{"a": 0.5}, None]
    with pytest.raises(InvalidInput, match="row 3, column 'scores'"):
        read(file, scores="scores")


def test_a_line_may_be_32_mib_long():
    assert read(f"arm,payoff,x\na,1,{'x' * 20 * 2**20}\nb,2,\n") == read("arm,payoff\na,1\nb,2\n")
    with pytest.raises(InvalidInput, match="line 2: is over 32 MiB"):
        read(f"arm,payoff,x\na,1,{'x' * 32 * 2**20}\n")


def test_whole_numbers_in_quotes_are_asked_about_unless_they_are_named_as_codes():
    contexts = [dict.fromkeys(("age", "visits", "zip", "storeId"), each) for each in ("31", "45", "19")]
    file = "\n".join(json.dumps({"arm": "a", "payoff": 1.5, "context": each}) for each in contexts)
    with pytest.raises(InvalidInput, match=r"row 1, .*`context_type=age:number`.*likewise for 'visits'$"):
        read(file, "jsonl")
    rows = read(file, "jsonl", context_type=["age:number", "visits:text"])
    assert rows[0]["context"] == {"age": 31, "visits": "31", "zip": "31", "storeId": "31"}


@pytest.mark.parametrize("first", ["decision_id", "week"])
@pytest.mark.parametrize("arms", [(), ("a", "b")])
def test_an_arms_subtotal_is_refused(first, arms):
    file = io.BytesIO(f"{first},arm,payoff\n1,a,1\n2,a,2\nTotal,a,3\n3,b,1\nTotal,b,1\n4,a,1\n".encode())
    with pytest.raises(InvalidInput, match="row 4: this looks like a row of totals"):
        list(Reader(file, ImportOptions(format="csv"), arms))


def test_a_last_row_that_sums_up_the_others_is_refused_in_any_language():
    rows = "arm,payoff\na,0.1\nb,0.2\na,4\n"
    with pytest.raises(InvalidInput, match="row 5: this looks like a row of totals"):
        read(rows + "Toplam,4.3\n")
    assert len(read(rows + "b,4.3\n")) == len(read(rows + "c,4\n")) == 4


@pytest.mark.parametrize(
    "cell", ["1.2345678901234568e+18", "1E+18", "1234567890123456768.0", "Err:502", "#####"]
)
def test_other_programs_lost_ids_are_refused(cell):
    with pytest.raises(InvalidInput, match="row 2, column 'decision_id'"):
        read(f"decision_id,arm,payoff\n{cell},a,1\n")


def test_sums_of_money_in_a_context_are_asked_about():
    file = 'arm,payoff,x\na,1,$12.50\na,1,"$1,310.75"\na,0,$3\n'
    with pytest.raises(InvalidInput, match="context_type=x:number"):
        read(file, context_column=["x"])
    rows = read(file, context_column=["x"], context_type=["x:number"])
    assert [row["context"]["x"] for row in rows] == [12.5, 1310.75, 3]


def test_a_file_with_its_payoffs_in_quotes_has_its_nested_numbers_so():
    offered = ["1.50", {"id": "2.50", "features": {"price": "9.99", "zip": "01234"}}]
    row = {
        "arm": "1.50",
        "payoff": "1",
        "offered": offered,
        "metrics": {"m": "2"},
        "context": {"e": ["0.5", "1"]},
    }
    (found,) = read(json.dumps(row), "jsonl", metrics="metrics")
    assert found["offered"] == ["1.50", {"id": "2.50", "features": {"price": 9.99, "zip": "01234"}}]
    assert (found["metrics"], list(found["context"]["e"])) == ({"m": 2}, [0.5, 1])
