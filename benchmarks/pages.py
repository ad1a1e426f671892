"""Writes measured figures into the pages under docs/."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def rewrite(page: str, marker: str, text: str) -> None:
    """Replace what stands between `<!-- marker -->` and `<!-- /marker -->`."""
    path = DOCS / page
    section = rf"(<!-- {marker} -->\n).*?(<!-- /{marker} -->)"
    updated, found = re.subn(
        section, lambda match: f"{match[1]}{text.strip()}\n{match[2]}", path.read_text(), flags=re.DOTALL
    )
    if not found:
        raise LookupError(f"{path} has no section marked {marker}")
    path.write_text(updated)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def machine() -> str:
    return f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
