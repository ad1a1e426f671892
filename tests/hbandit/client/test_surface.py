import inspect
import subprocess
import sys

import hbandit


def test_the_export_list():
    errors = {"HbanditError", "Conflict", "InvalidRequest", "NotFound", "Unauthorized", "Unavailable"}
    others = {"AsyncClient", "Client", "Choice", "Decision", "FeedbackRequest", "SelectRequest"}
    assert set(hbandit.__all__) == errors | others
    assert all(issubclass(getattr(hbandit, name), hbandit.HbanditError) for name in errors)


def test_the_client_loads_no_server_or_plotting_library():
    heavy = {"fastapi", "starlette", "sqlalchemy", "matplotlib", "pydantic", "numpy"}
    program = f"import sys, hbandit; print(*sys.modules.keys() & {heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


def test_help_shows_a_method_as_it_is_called():
    signature = inspect.signature(hbandit.Client.select)
    assert "fallback" in signature.parameters
    assert signature.return_annotation is hbandit.Decision
