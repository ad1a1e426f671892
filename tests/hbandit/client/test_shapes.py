import numpy as np
import pytest

from hbandit import FeedbackRequest, SelectRequest
from hbandit.contract.decisions import Feedback, Select
from tests.support import answers


@pytest.mark.slow
def test_the_types_of_answers_are_those_of_the_contract():
    assert answers.MODULE.read_text() == answers.source(), "run `make answers`"


@pytest.mark.parametrize(("shape", "model"), [(SelectRequest, Select), (FeedbackRequest, Feedback)])
def test_a_request_has_the_fields_of_the_contract(shape, model):
    assert shape.__annotations__.keys() == model.model_fields.keys()


def test_embeddings_and_tags_as_python_holds_them(client, sqlite_server):
    name = sqlite_server.create()
    held = {
        "array": np.float32([1, 0.5]),
        "tuple": (1, np.int64(2)),
        "set": {"b", "a"},
        "words": np.array(["x"]),
    }
    sent = {"array": [1, 0.5], "tuple": [1, 2], "set": ["a", "b"], "words": ["x"]}
    decision = client.select(name, {"film": held}, {**held, "empty": []})
    client.feedback(name, decision.decision_id, 1)
    stored = client.get_decision(name, decision.decision_id)
    assert stored["offered"] == [{"id": "film", "features": sent}]
    assert stored["context"] == {**sent, "empty": []}
    assert client.state(name)["observations"] == 1
