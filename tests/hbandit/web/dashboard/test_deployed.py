"""The dashboard as it is deployed: two replicas on Postgres, behind nginx with TLS and a path prefix."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.nginx import PROGRAM, nginx
from tests.support.pages import act, sign_in
from tests.support.results import play
from tests.support.server import Server

KEYS = {"admin_keys": "secret", "client_keys": "client"}

pytestmark = pytest.mark.skipif(not PROGRAM, reason="nginx is not installed")


# Before the browser, whose event loop would be in the way of making a database.
@pytest.fixture(scope="module", autouse=True)
def replicas(postgres):
    database = postgres.new_database()
    with Server(database, **KEYS) as first, Server(database, **KEYS) as second:
        yield first, second


@pytest.fixture(scope="module")
def url(replicas):
    with nginx("/tools/bandit/", [replica.port for replica in replicas]) as address:
        yield address


def test_a_wrong_key_or_a_client_key_is_no_dead_end_and_signing_out_holds(page, replicas, url):
    name = replicas[0].create()
    page.goto(f"{url}?experiment={name}")
    for key, cause in [("wrong", "not a known key"), ("client", "a client key")]:
        sign_in(page, key)
        expect(page.get_by_role("alert")).to_contain_text(cause)
    sign_in(page, "secret")
    expect(page.locator("h1")).to_have_text(name)
    (cookie,) = page.context.cookies()
    assert (cookie["path"], cookie["secure"], cookie["httpOnly"]) == ("/tools/bandit", True, True)
    assert "secret" not in cookie["value"]

    other_tab = page.context.new_page()
    other_tab.goto(url)
    page.get_by_role("button", name="Sign out").click()
    for tab in (page, other_tab):
        expect(tab.locator("h1")).to_have_text("Sign in")
    assert page.context.cookies() == []


def test_the_browser_never_asks_for_the_key_itself(browser, url):
    # This browser would answer a prompt for a password.
    login = {"username": "anyone", "password": "secret"}
    with browser.new_context(ignore_https_errors=True, http_credentials=login) as context:
        page = context.new_page()
        page.goto(f"{url}docs")
        assert page.evaluate("fetch('experiments').then((answer) => answer.status)") == 401
        assert page.goto(f"{url}metrics").status == 401
        page.goto(url)
        expect(page.locator("h1")).to_have_text("Sign in")


def test_a_page_of_another_site_cannot_use_the_session(page, replicas, url):
    name = replicas[0].create(arms=["a"])
    play(replicas[0], name, 1, lambda arm: 1)
    page.goto(url)
    sign_in(page, "secret")
    expect(page.locator("h1")).to_have_text("Experiments")

    class Elsewhere(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<!doctype html>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Elsewhere) as elsewhere:
        threading.Thread(target=elsewhere.serve_forever, args=(0.01,)).start()
        page.goto(f"http://127.0.0.1:{elsewhere.server_port}/")
        elsewhere.shutdown()
    void = '{"void": {"from": "2020-01-01T00:00Z", "to": "2999-01-01T00:00Z"}}'
    with page.expect_response("**/corrections") as answer:
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', body, mode: 'no-cors', credentials: 'include'})"
            ".catch(() => null)",
            [f"{url}experiments/{name}/corrections", void],
        )
    # The browser has held the cookie back. test_guard.py has the cases in which it does not.
    assert answer.value.status == 401
    assert replicas[0].get(f"/experiments/{name}")["counts"]["observations"] == 1


def test_both_replicas_serve_one_session_and_one_truth_also_when_one_dies(page, replicas, url):
    page.goto(url.rstrip("/"))
    sign_in(page, "secret")
    act(page, "New experiment", "Create", name="shared", arms="a\nb")
    expect(page.locator(".snippet code")).to_contain_text(f"curl {url}select ")
    for replica in replicas:
        play(replica, "shared", 20, lambda arm: 1)
    served_by = set()
    # The page's own refreshes take turns too, so two reloads may meet the same replica.
    for _ in range(6):
        served_by.add(page.reload().headers["x-replica"])
        assert page.locator("#observations .figure").text_content() == "40"
    assert len(served_by) == 2

    act(page, "Switch off", "Switch off", arm="a")
    assert [replica.post("/select", experiment="shared")["group"] for replica in replicas] == ["control"] * 2
    replicas[0].kill()
    act(page, "Switch on…", "Switch on", percent="0")
    play(replicas[1], "shared", 1, lambda arm: 1)
    expect(page.locator("#observations .figure")).to_have_text("41")
    replicas[0].start()


@pytest.mark.parametrize(
    ("sort", "expected"), [("name", "aBc"), ("newest", "acB"), ("feedback", "Bca"), ("observations", "cBa")]
)
def test_postgres_finds_and_sorts_experiments(replicas, sort, expected):
    server = replicas[1]
    for letter in "Bca":
        server.create(name=f"by_{sort}-{letter}", arms=["a"])
    server.create(name=f"byX{sort}")
    for letter, count in [("c", 2), ("B", 1)]:
        play(server, f"by_{sort}-{letter}", count, lambda arm: 1)
    listed = server.http.get("/", params={"search": f"BY_{sort}", "sort": sort}).text
    assert "".join(re.findall(r'id="to-\S+(\w)"', listed)) == expected
