"""The dashboard in headless Chromium."""

import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from playwright.sync_api import expect

from hbandit.web.dashboard.numbers import between
from tests.support.pages import act, run_snippet, sign_in
from tests.support.results import import_rows, play
from tests.support.server import Server, eventually, serving_with

UNIFORM = {"name": "uniform"}
HOSTILE = ["<img src=x onerror=document.title='taken'>", "</svg><script>document.title='taken'</script>"]
AWKWARD = [*HOSTILE, "$\\frac{$", "{{ 7 * 7 }}", "送料無料 🎁", "w" * 256]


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
        sign_in(page, "secret")
        expect(page.get_by_role("heading")).to_have_text("No experiments yet")
        run_snippet(page)
        page.locator("a.card", has_text="checkout-offer").click()
        expect(page.get_by_text("Waiting for the first decision")).to_be_visible()
        expect(page.locator("#arms li")).to_have_text(["none", "free-shipping", "ten-off"])
        expect(page.locator("#call")).to_contain_text("export HBANDIT_KEY=")
        assert "secret" not in page.content()
        snippet = page.locator(".snippet code").text_content()
        run_snippet(page)
        expect(page.locator("#wiring .figure")).to_have_text("Yes")
        assert server.get("/experiments/checkout-offer")["counts"] == {"decisions": 1, "observations": 0}
        play(server, "checkout-offer", 1, lambda arm: 1)
        expect(page.locator("#observations .figure")).to_have_text("1")
        assert page.locator(".snippet code").text_content() == snippet
    expect(page.get_by_role("status")).to_have_text("Offline, retrying")
    expect(page.locator("#observations .figure")).to_have_text("1")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("alert")).to_contain_text("You are still signed in")


def test_it_shows_what_results_say_and_keeps_details_open(page, sqlite_server):
    rng = np.random.default_rng(0)
    name = sqlite_server.create(policy=UNIFORM, arms=["low", "high"])
    play(sqlite_server, name, 600, lambda arm: rng.normal(5 * (arm == "high")), context={"country": "DE"})
    results = sqlite_server.get(f"/experiments/{name}/results")
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    expect(page.locator("#winner .figure")).to_have_text("high")
    for row, arm in zip(page.locator("tbody tr").all(), results["arms"], strict=True):
        expect(row).to_contain_text(arm["arm"])
        expect(row).to_contain_text(between(arm["interval"]))
    expect(page.locator(".warnings li")).to_contain_text([results["warnings"][0]["message"].replace("`", "")])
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
    cut_short = (
        "(all) => all.filter((each) => each.scrollWidth > each.clientWidth + 1 && each.clientWidth).length"
    )
    assert page.locator("bdi, .figure").evaluate_all(cut_short) == 0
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


def test_a_dialog_knows_of_the_action_before_it_however_slow_the_page(page, sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["old", "new"])
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    refreshes = []
    page.route(lambda url: "?experiment=" in url, lambda route: refreshes.append(route))
    act(page, "Control…", "Save", arm="old")
    page.get_by_role("button", name="Switch off").click()
    page.unroute_all()
    expect(page.get_by_role("dialog")).to_be_visible()
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_have_value("old")
    page.get_by_role("dialog").get_by_role("button", name="Switch off").click()
    expect(page.locator("#earning .figure")).to_have_text("Switched off")


def test_many_experiments_and_arms_can_be_searched_sorted_and_paged(page, sqlite_server):
    server = sqlite_server
    for place in range(22):
        server.create(name=f"many_{place:02}", policy=UNIFORM)
    server.create(name="manyX00", policy=UNIFORM)
    import_rows(
        server, "many_21", [{"arm": f"arm-{place}", "payoff": 120 + place / 10} for place in range(500)]
    )
    page.set_viewport_size({"width": 800, "height": 900})
    page.goto(f"{server.url}/?search=nothing-like-it")
    page.get_by_role("searchbox").fill("MANY_")
    expect(page.locator(".pager span")).to_have_text("1–20 of 22 experiments")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.get_by_role("link", name="Next").click()
    expect(page.locator("a.card h2")).to_have_text(["many_20", "many_21"])
    page.get_by_role("link", name="Previous").click()
    expect(page.locator("a.card h2").first).to_have_text("many_00")
    page.get_by_label("Sort by").select_option("observations")
    expect(page.locator("a.card h2").first).to_have_text("many_21")

    page.locator("a.card").first.click()
    page.get_by_role("link", name="Last").click()
    expect(page.locator(".pager span")).to_have_text("493–500 of 500 arms")
    page.get_by_role("searchbox").fill("arm-49")
    expect(page.locator(".arms tbody tr")).to_have_count(11)
    assert len(set(page.locator(".arms td b").all_text_contents())) == 11
    assert page.locator(".arms tbody th").first.bounding_box()["width"] > 120


def test_the_list_tells_of_silence_under_a_default_payoff(page, sqlite_server):
    name = sqlite_server.create(policy=UNIFORM, arms=["a"], feedback={"default_payoff": 0})
    play(sqlite_server, name, 60, lambda arm: None)
    page.goto(f"{sqlite_server.url}/?search={name}")
    expect(page.locator("a.card")).to_contain_text("No feedback")
    expect(page.locator("a.card .chip")).to_have_text("1 warning")
    page.locator("h2").first.select_text()
    expect(page.get_by_role("status")).to_have_text("Paused")


def test_it_shows_the_verdict_the_metrics_and_who_leads_where(page, sqlite_server):
    control, goals = {"arm": "old", "share": 0.5}, {HOSTILE[1]: "maximize"}
    name = sqlite_server.create(policy=UNIFORM, arms=["a", "b"], control=control, metric_goals=goals)
    rng = np.random.default_rng(0)
    for country, best in [("DE", "a"), (HOSTILE[0], "b")]:
        offer = {"experiment": name, "context": {"country": country}}
        feedback = [
            {
                "experiment": name,
                "decision_id": each["decision_id"],
                "payoff": rng.normal(5 + 4 * (each["arm"] == best)),
                "metrics": {HOSTILE[1]: int(each["arm"] == "old")},
            }
            for each in sqlite_server.post("/select/batch", requests=[offer] * 400)["results"]
        ]
        sqlite_server.post("/feedback/batch", requests=feedback)
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    expect(page.locator("#earning .figure")).to_have_text(re.compile(r"Yes, \+[2-5]\d%"))
    expect(page.locator(".metric h3")).to_have_text(f"{HOSTILE[1]} more is better")
    expect(page.locator(".metric .bad")).to_contain_text("worse")
    sqlite_server.http.patch(f"/experiments/{name}", json={"metric_goals": {"other": "minimize"}})
    act(page, "Less is better", "Apply")
    expect(page.locator(".metric .good")).to_contain_text("better")
    assert sqlite_server.get(f"/experiments/{name}")["metric_goals"] == {
        "other": "minimize",
        HOSTILE[1]: "minimize",
    }
    rows = page.locator("#segments tbody tr").all()
    leaders = dict(row.locator("bdi").all_text_contents()[1:] for row in rows)
    assert leaders == {"DE": "a", HOSTILE[0]: "b"}
    expect(page.locator("#winner .more")).to_contain_text(re.compile("Where country is .+, [ab] looks best"))


def test_it_shows_an_allocation_and_no_period_for_its_trial(page, sqlite_server):
    name = sqlite_server.create(arms=["A", "B"], policy={"name": "portfolio"})
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    run_snippet(page)
    sqlite_server.post("/allocate", experiment=name, decision_id="d")
    sqlite_server.post("/feedback", experiment=name, decision_id="d", payoffs={"A": 0.1, "B": 0.1})
    expect(page.locator("#growth .note")).to_contain_text("1 has become 1.10 over 1 period, allocated on")
    expect(page.locator("#weights tr")).to_have_count(2)
    expect(page.locator("#earning")).to_contain_text("against equal weights: 0%")


def test_an_allocation_has_equal_weights_beside_each_figure_and_dates(page, sqlite_server):
    name = sqlite_server.create(arms=["A", "B"], policy={"name": "portfolio", "cost": 0})
    returns = [(0.02, -0.04), (0.03, 0.01)] * 20
    rows = [
        {
            "allocation": {"weights": {"A": 1, "B": 0}, "payoffs": {"A": a, "B": b}},
            "decided_at": 1e9 + 86_400 * day,
        }
        for day, (a, b) in enumerate(returns)
    ]
    import_rows(sqlite_server, name, rows)
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    figures = {
        row.locator("th").inner_text(): row.locator("td").all_inner_texts()
        for row in page.locator("#figures tbody tr").all()
    }
    assert figures["Mean return per period"] == ["2.5%", "0.50%"]
    assert figures["Mean of the worst 5% of periods (CVaR)"] == ["2.0%", "−1.0%"]
    assert figures["Deepest fall from a peak"] == ["0%", "1.0%"]
    expect(page.locator("#growth .note")).to_contain_text("from Sep 09 2001, 01:46 UTC to Oct 18 2001")
    expect(page.locator("#growth .x").first).to_have_text("Sep 10")
    page.locator("#growth .readout").last.hover()
    shown = page.locator("#growth .readout p:visible span b")
    expect(shown).to_have_text([f"{(1.02 * 1.03) ** 20:.2f}", f"{(0.99 * 1.02) ** 20:.2f}"])


def test_arms_show_before_any_payoff_also_if_requests_bring_them(page, sqlite_server):
    name = sqlite_server.create(control={"share": 0.9997})
    sqlite_server.post("/select", experiment=name, arms=[{"id": HOSTILE[0], "features": {"n": 1}}, "b"])
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    expect(page.locator("#arms li")).to_have_text([HOSTILE[0], "b"])
    expect(page.locator("#earning")).to_contain_text("own first choice, for 99.97% of the traffic")


@pytest.mark.parametrize("rules", [{}, {"default_payoff": 0}, {"default_payoff": 0, "aggregate": "sum"}])
def test_a_trial_is_never_learned(page, sqlite_server, rules):
    name = sqlite_server.create(arms=["a"], feedback={"window_seconds": 1, **rules})
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    run_snippet(page)
    eventually(lambda: sqlite_server.get(f"/experiments/{name}/decisions/never-learned-trial")["closed"])
    run_snippet(page)
    assert sqlite_server.get(f"/experiments/{name}")["counts"] == {"decisions": 1, "observations": 0}


def test_one_experiment_that_fails_or_hangs_does_not_break_the_list(page, tmp_path):
    faults = """
import asyncio
from hbandit.engine.reports.results import Results
read = Results.read
async def faulty(self, name):
    assert name != "broken"
    await asyncio.sleep(600 * (name == "hanging"))
    return await read(self, name)
Results.read = faulty
"""
    with Server(f"sqlite:///{tmp_path}/hbandit.db", command=serving_with(faults)) as server:
        for name in ("broken", "hanging", "well"):
            server.create(name=name, arms=["old"])
        page.goto(server.url)
        expect(page.locator("a.card")).to_contain_text(["No results", "Loading", "Not yet"])
        page.locator("#to-broken").click()
        act(page, "Switch off", "Switch off", arm="old")
        assert server.get("/experiments/broken")["control"]["share"] == 1
