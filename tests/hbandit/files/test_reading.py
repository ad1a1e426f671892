import io
import json
import re

import pytest

from hbalgo import InvalidInput
from hbandit.contract.transfer import ImportOptions
from hbandit.files.reading import Reader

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
    ["2024-01-01T00:00:00Z", "2024-01-01 01:00+01:00", "2024/01/01", "1704067200", "1704067200000"],
)
def test_times(time):
    assert read(f"arm,payoff,decided_at\na,1,{time}\n")[0]["decided_at"] == 1704067200


def test_an_arm_may_be_called_sum():
    assert len(read("arm,payoff\nsum,1\nmax,2\nsum,3\n")) == 3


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
            "row 2, column 'context': context.x: must be a finite",
        ),
        ("arm,payoff,decided_at\na,1,01/02/2024\n", {}, "row 2, column 'decided_at': '01/02/2024' is not"),
        ("arm,payoff,decided_at\na,1,45000.5\n", {}, "row 2, column 'decided_at'"),
        ("arm,payoff\na,1\nb,2\nTotal,3\n", {}, "row 4, column 'arm': this looks like a row of totals"),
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
