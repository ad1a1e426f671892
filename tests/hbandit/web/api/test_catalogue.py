import itertools
import json

import pytest

from hbandit import Client
from hbandit.engine.experiments.arms import canonical
from hbandit.store.arm_sets import arm_digest
from tests.hbandit.web.api.test_units import Site
from tests.support.corrections import exported
from tests.support.server import Server, eventually


def item(number, price=1.0):
    return {"id": f"item-{number}", "features": {"price": price, "size": float(number)}}


def offered(site, arms=None):
    decision_id = site.server.post("/select", experiment=site.name, arms=arms)["decision_id"]
    assert site.feedback(decision_id, 1) == "recorded"
    return site.decision(decision_id)["offered"]


def stored_rows(site):
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{site.name}')"
    return site.server.sql(f"SELECT count(*) FROM arm_sets WHERE {own}")[0][0]


def test_bare_ids_get_the_features_of_the_moment_and_the_log_keeps_them(server):
    site = Site(server, arms=None)
    assert server.post(f"{site.path}/arms", put=[item(1), item(2), item(3)]) == {"size": 3}
    ids = ["item-2", "item-1", "unknown"]
    seen = [offered(site, ids)]
    assert server.http.put(
        f"{site.path}/arms/item-1", json={"features": item(1, 9.0)["features"]}
    ).json() == item(1, 9.0)
    seen.append(offered(site, ids))
    assert server.http.delete(f"{site.path}/arms/item-2").status_code == 204
    seen += [offered(site, ids), offered(site), offered(site, [item(1, 5.0)])]
    assert seen == [
        [item(2), item(1), "unknown"],
        [item(2), item(1, 9.0), "unknown"],
        ["item-2", item(1, 9.0), "unknown"],
        [item(1, 9.0), item(3)],
        [item(1, 5.0)],
    ]
    assert [row["offered"] for row in exported(server, site.name)] == seen
    assert server.http.get(f"{site.path}/arms/item-2").json()["code"] == "unknown_arm"
    site.check()


def test_the_catalogue_is_newer_than_the_experiments_own_arms(server):
    site = Site(server, arms=[item(1), item(2)])
    server.post(f"{site.path}/arms", put=[item(1, 7.0), item(3)])
    assert offered(site) == [item(1, 7.0), item(2)]


@pytest.mark.parametrize("arms", [None, [item(1), "item-2"]])
def test_an_import_gives_bare_ids_the_features_of_the_catalogue(server, arms):
    site = Site(server, arms=arms)
    server.post(f"{site.path}/arms", put=[item(1, 7.0), item(2), item(3)])
    rows = [
        {"arm": "item-1", "payoff": 1},
        {"arm": "item-2", "payoff": 1},
        {"arm": "item-3", "payoff": 1, "offered": ["item-3", item(1, 5.0), "unknown"]},
    ]
    file = "\n".join(map(json.dumps, rows))
    server.http.post(f"{site.path}/import?format=jsonl", content=file).raise_for_status()
    usual = [item(1, 7.0), item(2)]
    assert [row["offered"] for row in exported(server, site.name)] == [
        usual,
        usual,
        [item(3), item(1, 5.0), "unknown"],
    ]


def test_the_dashboard_shows_the_catalogue(sqlite_server):
    site = Site(sqlite_server, arms=None)
    sqlite_server.post(f"{site.path}/arms", put=[item(number) for number in range(1200)])
    page = sqlite_server.http.get(f"/?experiment={site.name}").text
    assert "catalogue of 1,200 arms" in page and "Began a catalogue" in page


@pytest.mark.slow
def test_retention_clears_the_traces_of_removed_arms(database_url):
    with Server(database_url, retention_days="0.0001") as server:
        site = Site(server, arms=None)
        server.post(f"{site.path}/arms", put=[item(number) for number in range(5)])
        assert len(offered(site)) == 5
        server.post(f"{site.path}/arms", delete=["item-0", "item-1", "item-2"])
        kept = [("item-2",), ("item-3",), ("item-4",)]
        eventually(lambda: server.sql("SELECT arm_id FROM catalogue ORDER BY arm_id") == kept)

        # Only a copy that was made before still has the arm while its row is hidden.
        def is_copied():
            [offered(site) for _ in range(30)]
            server.sql("UPDATE catalogue SET arm_id = 'hidden', version = 0 WHERE arm_id = 'item-3'")
            found = offered(site) == [item(3), item(4)] == offered(site, ["item-3", "item-4"])
            server.sql("UPDATE catalogue SET arm_id = 'item-3', version = 4 WHERE arm_id = 'hidden'")
            return found

        eventually(is_copied)


def test_a_bad_change_is_refused_whole(server):
    site = Site(server, arms=None, dimension=2)
    good = {"id": "a/b", "features": [1, 2]}
    for body in (
        {"put": [good, {"id": "c", "features": [1]}]},
        {"put": [good, good]},
        {"put": [good], "delete": ["a/b"]},
    ):
        assert server.http.post(f"{site.path}/arms", json=body).status_code == 422
    assert server.get(f"{site.path}/arms") == {"arms": [], "size": 0, "next": None}


def test_the_client_takes_a_catalogue_of_any_size(sqlite_server):
    with Client(sqlite_server.url) as client:
        name = sqlite_server.create()
        client.put_arms(name, {f"{number:04}": {"n": number} for number in range(2500)})
        client.delete_arms(name, ["0000", "absent"])
        assert [arm["id"] for arm in client.list_arms(name)] == [f"{number:04}" for number in range(1, 2500)]


@pytest.mark.slow
def test_a_copy_in_memory_follows_changes_that_it_was_not_told_of(server):
    site = Site(server, arms=None)
    own = f"experiment_id = (SELECT id FROM experiments WHERE name = '{site.name}')"
    server.post(f"{site.path}/arms", put=[item(number) for number in range(4500)])

    # Only a copy still has the arm once its row is gone, and a head that differs ends that copy.
    def is_copied():
        server.post(f"{site.path}/arms", put=[item(0)])
        [offered(site, ["item-1"]) for _ in range(30)]
        server.sql(f"UPDATE catalogue SET arm_id = 'hidden' WHERE arm_id = 'item-7' AND {own}")
        found = offered(site, ["item-7"]) == [item(7)]
        if not found:
            server.sql(f"UPDATE catalogue SET arm_id = 'item-7' WHERE arm_id = 'hidden' AND {own}")
        return found

    eventually(is_copied)
    server.sql(f"UPDATE catalogue_heads SET checksum = 0 WHERE {own}")
    eventually(lambda: offered(site, ["item-7"]) == ["item-7"])


def test_an_arm_is_stored_once_unless_its_features_never_repeat(server):
    steady, changing = Site(server, arms=None), Site(server, arms=None)
    for round_, numbers in enumerate(itertools.combinations(range(6), 4)):
        for site, price in ((steady, 1.0), (changing, float(round_))):
            arms = [item(number, price) for number in numbers]
            assert offered(site, arms) == arms
    assert stored_rows(steady) == 6
    assert stored_rows(changing) < 15 * 4 / 2


def test_two_arms_whose_digests_begin_alike_stay_apart(server):
    seen = {}
    for number in itertools.count():
        start = int.from_bytes(arm_digest(canonical(item(number)))[:3]) & 0x7FFFFF
        if seen.setdefault(start, number) != number:
            break
    pair, site = [item(seen[start]), item(number)], Site(server, arms=None)
    for arms in (pair, pair[::-1], pair[:1], pair[1:]):
        assert offered(site, arms) == arms
    site.check()
