"""Every `sh` and `python` block of the manual runs, and every link in it leads somewhere."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
INDEX = ROOT / "docs" / "README.md"
PUBLIC = {"hbandit", "hbandit.tabular", "hbalgo", "hbalgo.allocation", "hbalgo.scenarios", "hbalgo.settings"}
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def script_of(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


def languages_of(page):
    return dict.fromkeys(re.findall(r"^```(sh|python)$", page.read_text(), re.MULTILINE))


@pytest.mark.parametrize("page", [page for page in PAGES if languages_of(page)], ids=name_of)
def test_snippets_run_in_order(page, tmp_path):
    with Server(f"sqlite:///{tmp_path}/served.db") as server:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = {**os.environ, "PATH": path, "HBANDIT_URL": server.url}
        for language in languages_of(page):
            script = script_of(page, language).replace("http://127.0.0.1:8000", server.url)
            done = subprocess.run(
                [*INTERPRETERS[language], script], cwd=tmp_path, env=variables, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            assert not re.search(r'"error"|"about:blank"', done.stdout)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), anchor


def test_the_index_lists_every_page():
    pages = [page.relative_to(INDEX.parent).as_posix() for page in PAGES[1:] if page != INDEX]
    assert [page for page in pages if f"({page})" not in INDEX.read_text()] == []


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("examples/*.py"))], ids=name_of)
def test_only_exported_names_are_taught(page):
    for module, names in re.findall(r"^from (hb[\w.]+) import (.+)$", page.read_text(), re.MULTILINE):
        assert module in PUBLIC
        assert set(names.split(", ")) <= set(import_module(module).__all__)
