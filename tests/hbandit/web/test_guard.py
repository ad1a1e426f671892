import httpx
import pytest

from hbandit.settings import ServiceSettings
from hbandit.web import keys
from tests.support import forks
from tests.support.server import HBANDIT, Server, environment


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('keyed')}/hbandit.db"
    with Server(url, admin_keys="new-admin, old-admin", client_keys="client") as server:
        server.create(name="x", arms=["a"])
        yield server


def status(server, method, path, key=None, **options):
    headers = {"Authorization": f"Bearer {key}"} if key else options.pop("headers", {})
    return httpx.request(method, server.url + path, headers=headers, trust_env=False, **options).status_code


def test_every_route_but_the_probes_and_the_reference_needs_a_key(keyed):
    paths = keyed.get("/openapi.json")["paths"]
    routes = [(method, path.replace("{name}", "x")) for path, item in paths.items() for method in item]
    routes += [("get", "/"), ("get", "/docs"), ("get", "/openapi.json")]
    for key in (None, "wrong", "new-admi"):
        answered = {path for method, path in routes if status(keyed, method, path, key) != 401}
        assert answered == {"/healthz", "/readyz", "/docs", "/openapi.json"}


def test_the_probes_answer_head(keyed):
    assert [status(keyed, "HEAD", path) for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_client_key_may_only_select_and_give_feedback(keyed):
    decision = {"experiment": "x", "decision_id": "d"}
    assert status(keyed, "POST", "/select", "client", json=decision) == 200
    assert status(keyed, "POST", "/feedback", "client", json={**decision, "payoff": 1}) == 200
    for path in ("/", "/metrics", "/experiments", "/experiments/x/decisions", "/experiments/x/results"):
        assert [status(keyed, "GET", path, key) for key in ("client", "old-admin")] == [403, 200]
    assert status(keyed, "DELETE", "/experiments/x", "client") == 403


@pytest.mark.parametrize("path", ["/select", "/allocate", "/ofrep/v1/evaluate/flags/x"])
def test_a_client_key_passes_as_x_api_key_on_the_routes_that_decide(keyed, path):
    assert status(keyed, "POST", path, headers={"X-API-Key": "client"}) not in (401, 403)
    assert status(keyed, "POST", path, headers={"X-API-Key": "wrong"}) == 401


def test_a_browser_gives_the_key_as_a_password_which_other_sites_cannot_use(keyed):
    auth, body = ("anyone", "new-admin"), {"experiment": "x"}
    assert status(keyed, "GET", "/", auth=auth) == 200
    assert status(keyed, "POST", "/select", auth=auth, json=body, headers={"Origin": keyed.url}) == 200
    assert (
        status(keyed, "POST", "/select", auth=auth, json=body, headers={"Origin": "http://a.example"}) == 403
    )


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "shop.example"}, 403),
        ({"Host": "localhost.shop.example"}, 403),
        ({"Origin": "http://shop.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.example"}, 200),
    ],
)
def test_with_no_keys_foreign_hosts_and_cross_site_writes_are_refused(sqlite_server, headers, expected):
    assert status(sqlite_server, "POST", "/select/batch", json={"requests": []}, headers=headers) == expected


@pytest.mark.parametrize(
    ("arguments", "settings", "words"),
    [
        (["--host", "0.0.0.0"], {}, "HBANDIT_ADMIN_KEYS"),
        (["--workers", "2"], {}, "SQLite has one writer"),
        ([], {"database_url": "mysql://localhost/x"}, "HBANDIT_DATABASE_URL: must be"),
        ([], {"database_url": "sqlite:///absent/hbandit.db"}, "cannot use the database"),
        ([], {"retention_days": "soon"}, "HBANDIT_RETENTION_DAYS"),
    ],
)
def test_serve_refuses_to_start_and_names_the_remedy(tmp_path, arguments, settings, words):
    variables = environment(**{"database_url": "sqlite:///hbandit.db", **settings})
    done = forks.run([*HBANDIT, "serve", "--port", "0", *arguments], variables, tmp_path)
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_a_session_stands_for_an_admin_key_which_other_sites_cannot_use(keyed):
    session = keyed.http.post("/session", json={"key": "old-admin"}).headers["Set-Cookie"].partition(";")[0]
    keyed.http.cookies.clear()
    for site, expected in [("same-origin", 200), ("same-site", 403), ("cross-site", 403)]:
        headers = {"Cookie": session, "Sec-Fetch-Site": site}
        assert status(keyed, "PATCH", "/experiments/x", json={}, headers=headers) == expected
    elsewhere = {"Origin": "http://a.example"}
    assert status(keyed, "POST", "/session", json={"key": "old-admin"}, headers=elsewhere) == 403
    assert status(keyed, "GET", "/experiments", headers={"Cookie": session.replace("=", "=9")}) == 401


def test_a_session_ends_with_its_time_or_its_key(monkeypatch):
    known = keys.Keys(ServiceSettings(admin_keys=["admin"], client_keys=["client"]))

    def holds(key):
        return known.has_session(f"other=é; {keys.SESSION_COOKIE}={keys.new_session(key)}")

    assert [holds(key) for key in (b"admin", b"client", b"removed")] == [True, False, False]
    monkeypatch.setattr(keys, "SESSION_SECONDS", -1)
    assert not holds(b"admin")
