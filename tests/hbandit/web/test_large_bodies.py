"""A body that is validated in pieces means what it would mean whole, and is cheap to refuse."""

import asyncio
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from benchmarks.load.refusals import BODIES
from hbandit.contract import limits, parsing
from hbandit.contract.corrections import Correct
from hbandit.contract.decisions import Select, SelectBatch
from hbandit.contract.experiments import ChangeExperiment, CreateExperiment
from hbandit.contract.personalizer import Rank
from hbandit.refusals import Invalid

TEXT = st.text('a"\\[]{},: é😀', min_size=1, max_size=4)
VALUE = (
    TEXT
    | st.booleans()
    | st.integers(-9, 9)
    | st.lists(TEXT, max_size=2)
    | st.lists(st.just(0.5), max_size=2)
)
NAMED = st.dictionaries(TEXT, VALUE, max_size=2)
ARMS = st.lists(TEXT | st.integers() | st.fixed_dictionaries({"id": TEXT, "features": NAMED}), max_size=5)
SELECT = st.fixed_dictionaries(
    {"experiment": st.just("e")}, optional={"arms": ARMS, "context": NAMED, "scores": NAMED}
)
ACTIONS = st.lists(st.fixed_dictionaries({"id": TEXT, "features": st.lists(NAMED, max_size=2)}), max_size=3)
REQUESTS = st.one_of(
    st.tuples(st.just(Select), SELECT),
    st.tuples(
        st.just(SelectBatch), st.fixed_dictionaries({"requests": st.lists(SELECT | VALUE, max_size=3)})
    ),
    st.tuples(st.just(ChangeExperiment), st.fixed_dictionaries({}, optional={"arms": ARMS | st.none()})),
    st.tuples(st.just(Rank), st.fixed_dictionaries({"actions": ACTIONS, "excludedActions": st.lists(TEXT)})),
)
DAMAGE = st.none() | st.tuples(st.floats(0, 1), st.sampled_from([b"", *(bytes([c]) for c in b',:"[]{}\\0')]))


def read(request):
    """With a select's arms read, as the engine reads those that are new to it."""
    if isinstance(arms := getattr(request, "arms", None), parsing.UnreadArms):
        texts = arms.texts()
        if arms.size > 2**20:
            arms.rehearse(texts)
        request.arms = [arms.arm(*each) for each in enumerate(texts)]
    return request


def parsed(model, text):
    return read(asyncio.run(parsing.parse(model, text)))


def or_none(work, *arguments):
    try:
        return work(*arguments)
    except (Invalid, ValidationError):
        return None


def fields_of(request):
    if isinstance(request, SelectBatch):
        return [fields_of(or_none(read, each)) for each in request.requests]
    return request.model_dump() if hasattr(request, "model_dump") else None


@pytest.mark.slow
@settings(max_examples=300)
@given(REQUESTS, DAMAGE, st.booleans(), st.sampled_from([None, 1]))
def test_pieces_and_sieves_give_what_pydantic_alone_gives(request, damage, is_ascii, indent):
    model, body = request
    text = json.dumps(body, ensure_ascii=is_ascii, indent=indent).encode()
    if damage:
        place = int(damage[0] * len(text))
        text = text[:place] + damage[1] + text[place + 1 :]
    whole = fields_of(or_none(model.model_validate_json, text))
    outcomes = [fields_of(or_none(parsed, model, text))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parsing, "_SMALL_BYTES", 0)
        patch.setattr(parsing, "_COSTLY_CONTAINERS", 0)
        patch.setattr(parsing.UnreadArms, "rehearse", lambda *_: None)
        outcomes.append(fields_of(or_none(parsed, model, text)))
    for found in outcomes:
        # An item with bytes that are no UTF-8 among its arms may fail alone.
        assert found == whole or (whole is None and model is SelectBatch and None in found)


def many_arms(last):
    arms = [{"id": str(number), "features": [0.5] * 20} for number in range(10_000)]
    return {"experiment": "e", "arms": [*arms, last]}


@pytest.mark.parametrize(
    ("last", "detail"),
    [
        ({"id": "z", "features": [1, None]}, "arms[10000].features[1]: must be a number"),
        ({"id": "z", "features": [1, float("nan")]}, "arms[10000].features[1]: must be a finite number"),
        ({"id": "z", "features": {"NaN": [1, "a"]}}, "arms[10000].features.NaN[1]: must be a number"),
        ({"id": "z\0"}, "arms[10000].id: must not contain the NUL"),
        ({"id": "z", "features": [1]}, "arms: feature vectors have lengths 1 and 20"),
        ({"id": "z", "features": [0] * limits.PART_VALUES}, "arms[10000]: holds too much"),
        ({"id": "z", "features": [[]] * 30_000}, "arms[10000].features[0]: must be a number"),
        (7, "arms: the id '7' is repeated"),
    ],
    ids=range(8),
)
def test_a_late_fault_is_named_by_its_place(last, detail):
    arms = many_arms(last)["arms"]
    for model, body in ((Select, {"experiment": "e"}), (CreateExperiment, {"name": "e"})):
        with pytest.raises(Invalid) as raised:
            parsed(model, json.dumps(body | {"arms": arms}).encode())
        assert raised.value.detail.startswith(detail)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"decision_id": "d"}, ".payoff: is required"),
        ({"decision_id": "d", "payoff": "1"}, ".payoff: must be a number or null"),
        ({"decision_id": "", "payoff": 1}, ".decision_id: must not be empty"),
        ({"decision_id": "d" * 257, "payoff": 1}, ".decision_id: must have at most 256 characters"),
        ({"decision_id": "d", "payoff": 1e31}, ".payoff: must be at most 1e+30"),
        (
            {"decision_id": "d", "payoff": 1, "amr": "a"},
            ".amr: is not a known field; remove it or check its spelling",
        ),
    ],
)
def test_a_sieve_speaks_as_the_other_errors_do(last, cause):
    payoffs = [{"decision_id": "d", "payoff": 1}] * 9000
    with pytest.raises(Invalid) as raised:
        parsed(Correct, json.dumps({"payoffs": [*payoffs, last]}).encode())
    assert raised.value.detail == f"payoffs[9000]{cause}"


def test_a_long_list_is_held_against_its_select_before_it_is_read(sqlite_server):
    select = many_arms("z") | {"experiment": sqlite_server.create(dimension=20), "scores": {"z": 1}}
    for fields, detail in [
        ({"experiment": sqlite_server.create(dimension=3)}, "arms: feature vectors have length 20"),
        ({"scores": {"y": 1}}, "scores: 'y' is not among"),
        ({"pins": {"1": "z"}}, "pins: slot 1 needs a `count`"),
        ({"pins": {"0": "7"}}, ""),
    ]:
        answer = sqlite_server.http.post("/select", content=json.dumps(select | fields)).json()
        assert answer["detail"].startswith(detail) if detail else answer["arm"] == "7"


def test_a_batch_full_of_faults_names_each():
    bad = {"experiment": "e", "context": {"x": "y" * 1000}, "count": "1"}
    found = parsed(SelectBatch, json.dumps({"requests": [bad] * 1000}).encode()).requests
    assert {each.detail for each in found} == {"count: must be an integer"}


def test_a_body_that_was_cut_short():
    with pytest.raises(Invalid, match="cut short") as raised:
        parsed(Select, json.dumps(many_arms("z")).encode()[:-2])
    assert raised.value.code == "malformed_json"


def test_the_largest_context_is_taken():
    text = json.dumps({"experiment": "e", "context": {f"x{n}": [0.125] * 1024 for n in range(256)}}).encode()
    assert parsed(Select, text) == Select.model_validate_json(text)


def test_a_bad_item_of_a_large_batch_fails_alone(sqlite_server):
    good = {"experiment": sqlite_server.create(arms=["a"]), "context": {"x": "y" * 500}}
    results = sqlite_server.post("/select/batch", requests=[good] * 200 + [{**good, "count": 0}])["results"]
    assert [each.get("arm") for each in results] == ["a"] * 200 + [None]
    assert results[-1]["error"]["detail"] == "count: must be at least 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    "label", ["A context of nulls", "Deep lists", "One string", "Valid items, then broken JSON"]
)
def test_a_refusal_builds_next_to_nothing(label):
    path, body = BODIES[label]
    model, text = SelectBatch if path.endswith("/batch") else Select, body()
    tracemalloc.start()
    try:
        with pytest.raises(Invalid):
            parsed(model, text)
        # One wide character makes a string take four times its bytes, beside the copies that it is read from.
        assert tracemalloc.get_traced_memory()[1] < (7 if label == "One string" else 5) * len(text)
    finally:
        tracemalloc.stop()
