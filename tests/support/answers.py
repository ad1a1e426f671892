"""Writes the client's types of answers from the OpenAPI document. `make answers` runs it."""

import json
import re
import subprocess
import sys
from pathlib import Path

from datamodel_code_generator import DataModelType, InputFileType, PythonVersion, generate

from hbandit.client import shapes
from hbandit.settings import ServiceSettings
from hbandit.web.app import create_app
from hbandit.web.openapi import of_operations, reached_from

MODULE = Path(shapes.__file__).with_name("answers.py")
_HEADER = '"""The answers of the service. `make answers` writes this file from contract/, so edit that."""'


def _with_sorted_enum(schema):
    """Python caches equal Literals as one, so their order depends on which was imported first."""
    return schema | {"enum": sorted(schema["enum"])} if "enum" in schema else schema


def source():
    document = create_app(ServiceSettings()).openapi()
    schemas = document["components"]["schemas"]
    names = reached_from(of_operations(document, "responses"), schemas)
    # The client's arguments have the types of the settings that an answer echoes.
    names |= {name.removesuffix("View") for name in names} & schemas.keys()
    answers = {
        **document,
        "paths": {},
        "components": {"schemas": {name: schemas[name] for name in sorted(names)}},
    }
    code = generate(
        json.dumps(json.loads(json.dumps(answers), object_hook=_with_sorted_enum)),
        input_file_type=InputFileType.OpenAPI,
        output_model_type=DataModelType.TypingTypedDict,
        target_python_version=PythonVersion.PY_311,
        custom_file_header=_HEADER,
        collapse_root_models=True,
        disable_future_imports=True,
        use_closed_typed_dict=False,
        formatters=[],
    )
    # JSON has no tuples.
    code = re.sub(r"tuple\[(\w+)(, \1)*\]", r"list[\1]", code)
    for step in (["check", "--fix-only", "--quiet"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--stdin-filename", MODULE]
        code = subprocess.run(command, input=code, capture_output=True, text=True, check=True).stdout
    return code


if __name__ == "__main__":
    MODULE.write_text(source())
