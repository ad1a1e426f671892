import json
import logging
import sys
from datetime import datetime
from pathlib import Path

from hbandit.logs import log_config


def test_a_line_has_its_fields_its_extras_and_its_exception():
    try:
        raise ValueError("two\nlines")
    except ValueError:
        fields = {"name": "hbandit.x", "levelname": "ERROR", "msg": "%d failed", "args": (2,), "created": 60}
        record = logging.makeLogRecord({**fields, "exc_info": sys.exc_info(), "file": Path("é")})
    (line,) = log_config("info")["formatters"]["json"]["()"]().format(record).splitlines()
    written = json.loads(line)
    assert datetime.fromisoformat(written.pop("time")).timestamp() == 60
    assert written.pop("exception").endswith("ValueError: two\nlines")
    assert written == {"level": "error", "logger": "hbandit.x", "message": "2 failed", "file": "é"}
