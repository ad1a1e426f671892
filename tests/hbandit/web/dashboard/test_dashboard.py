"""The dashboard in headless Chromium."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from hbandit.web.dashboard.numbers import number
from tests.support.results import import_rows, play
from tests.support.server import Server

UNIFORM = {"name": "uniform"}
HOSTILE = ["<img src=x onerror=document.title='taken'>", "</svg><script>document.title='taken'</script>"]
AWKWARD = [*HOSTILE, "$\\frac{$", "{{ 7 * 7 }}", "送料無料 🎁", "w" * 256]

expect.set_options(timeout=30_000)


# Of the module, since Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, or if the page asks another host for anything."""
    faults, addresses = [], []
    with browser.new_context(http_credentials={"username": "", "password": "secret"}) as context:
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", lambda request: addresses.append(request.url))
        yield opened
    assert faults == []
    assert all(address.startswith("http://127.0.0.1:") for address in addresses)


def run_snippet(page):
    command = page.locator(".snippet code").text_content()
    environment = os.environ | {"HBANDIT_KEY": "secret", "no_proxy": "127.0.0.1"}
    subprocess.run(["sh", "-ec", command], env=environment, check=True, capture_output=True)


class PrefixProxy(BaseHTTPRequestHandler):
    """Serves the service under /tools/bandit, and tells it nothing of that."""

    def do_GET(self):
        if not self.path.startswith("/tools/bandit"):
            return self.send_error(404)
        path = "/" + self.path.removeprefix("/tools/bandit").lstrip("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        answer = self.server.behind.http.request(self.command, path, content=body, headers=headers)
        self.send_response(answer.status_code)
        for header in answer.headers.items():
            self.send_header(*header)
        self.end_headers()
        return self.wfile.write(answer.content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def prefixed(tmp_path):
    with (
        Server(f"sqlite:///{tmp_path}/hbandit.db") as server,
        ThreadingHTTPServer(("127.0.0.1", 0), PrefixProxy) as proxy,
    ):
        proxy.behind = server
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{proxy.server_port}/tools/bandit"
        proxy.shutdown()


def test_links_snippets_and_the_reference_work_behind_a_prefix(page, prefixed):
    page.goto(prefixed)
    expect(page.locator(".snippet code")).to_contain_text(f"curl {prefixed}/experiments ")
    run_snippet(page)
    page.locator("a.card", has_text="checkout-offer").click()
    expect(page.locator(".snippet code")).to_contain_text(f"curl {prefixed}/feedback ")
    page.get_by_role("link", name="API", exact=True).click()
    page.locator('.opblock-summary-path[data-path="/select"]').click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"probability"')


def test_its_own_snippets_lead_from_nothing_to_results_with_no_reload(page, tmp_path):
    with Server(f"sqlite:///{tmp_path}/hbandit.db", admin_keys="secret") as server:
        assert server.http.get("/", headers={"Authorization": ""}).status_code == 401
        page.goto(server.url)
        expect(page.get_by_role("heading")).to_have_text("No experiments yet")
        run_snippet(page)
        page.locator("a.card", has_text="checkout-offer").click()
        expect(page.get_by_text("Waiting for the first decision")).to_be_visible()
        assert "secret" not in page.content()
        run_snippet(page)
        expect(page.locator("#observations .figure")).to_have_text("1")
    expect(page.get_by_role("status")).to_have_text("Offline, retrying")
    expect(page.locator("#observations .figure")).to_have_text("1")


def test_it_shows_what_results_say_and_keeps_details_open(page, sqlite_server):
    rng = np.random.default_rng(0)
    name = sqlite_server.create(policy=UNIFORM, arms=["low", "high"])
    play(sqlite_server, name, 600, lambda arm: rng.normal(5 * (arm == "high")), context={"country": "DE"})
    results = sqlite_server.get(f"/experiments/{name}/results")
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    expect(page.locator("#winner .figure")).to_have_text("high")
    for row, arm in zip(page.locator("tbody tr").all(), results["arms"], strict=True):
        expect(row).to_contain_text(arm["arm"])
        expect(row).to_contain_text(" to ".join(map(number, arm["interval"])))
    expect(page.locator(".warnings li")).to_contain_text([results["warnings"][0]["message"]])
    expect(page.locator(".chart svg")).to_have_count(3)

    page.locator("summary").click()
    play(sqlite_server, name, 1, lambda arm: 0)
    expect(page.locator("#observations .figure")).to_have_text("601")
    expect(page.locator("details")).to_have_attribute("open", "")


def test_users_text_stays_text_and_fits_a_phone(page, sqlite_server):
    rng = np.random.default_rng(0)
    name = sqlite_server.create(name="n" * 64, policy=UNIFORM, arms=AWKWARD)
    play(sqlite_server, name, 300, lambda arm: rng.normal())
    play(sqlite_server, name, 1, lambda arm: 1e30, arms=HOSTILE[:1])
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    assert sorted(page.locator("tbody bdi").all_text_contents()) == sorted(AWKWARD)
    expect(page.locator(".warnings")).to_contain_text(HOSTILE[0])
    for query in (f"experiment={name}", "after=n", f"experiment={HOSTILE[0]}"):
        page.goto(f"{sqlite_server.url}/?{query}")
        expect(page.locator("main img, main script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.get_by_role("heading")).to_have_text("No such experiment")


@pytest.mark.parametrize(
    "payoffs",
    [[0], [7] * 50, [0] * 99 + [1], [1e30, -1e30, 5e-324] * 20, [0, 0, 5e-324], [1e15, 1e15 + 1] * 30],
)
def test_odd_payoffs_are_drawn(sqlite_server, payoffs):
    name = sqlite_server.create(policy=UNIFORM)
    import_rows(sqlite_server, name, [{"arm": "a", "payoff": payoff} for payoff in payoffs])
    answer = sqlite_server.http.get("/", params={"experiment": name})
    assert answer.status_code == 200 and answer.text.count('class="chart"') >= 2
    assert "Warning:" not in sqlite_server.log()


def test_the_service_starts_without_matplotlib():
    check = "import sys, hbandit.web.app; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
