"""An owner's actions, through nginx on two replicas with Postgres."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.hbandit.web.api.test_voids import HELD_REBUILDS
from tests.support.nginx import PROGRAM, nginx
from tests.support.pages import act, submit
from tests.support.results import import_rows, play, results, warnings
from tests.support.server import Server, eventually, serving_with

UNIFORM = {"name": "uniform"}
API_TEXT = re.compile(r"PATCH|POST|[`{}]|\w\.\w+_\w|\d[eE][-+]\d|\. \.|\.\.|\d{5} seconds")


# Before the browser, whose event loop would be in the way of making a database.
@pytest.fixture(scope="module", autouse=True)
def database(postgres):
    return postgres.new_database()


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return tmp_path_factory.mktemp("rebuilds") / "hold"


@pytest.fixture(scope="module")
def replicas(database, hold):
    options = {"command": serving_with(HELD_REBUILDS.format(path=str(hold))), "allowed_hosts": "replicas"}
    with Server(database, **options) as first, Server(database, **options) as second:
        yield first, second


@pytest.fixture(scope="module")
def url(replicas):
    if not PROGRAM:
        pytest.skip("nginx is not installed")
    with nginx("/bandit/", [replica.port for replica in replicas]) as address:
        yield address


def served(replicas, name, **fields):
    """What each replica chooses."""
    answers = (replica.post("/select", experiment=name, **fields) for replica in replicas)
    return ["".join(choice["arm"][0] for choice in answer["choices"]) for answer in answers]


def assert_in_owners_words(page):
    assert not API_TEXT.findall(" ".join(page.locator("main > :not(#call)").all_inner_texts()))


def test_arms_are_read_as_typed_and_refusals_are_in_plain_words(page, replicas, url):
    replicas[0].create(name="taken")
    page.goto(url)
    for name, arms, cause in [
        ("taken", "a, b", "Another experiment has that name."),
        ("typed", "a, b,a", "“a” is there twice. Name each arm once."),
        ("typed", "w" * 300, "Each arm must have at most 256 characters."),
    ]:
        dialog = submit(page, "New experiment", "Create", name=name, arms=arms)
        expect(dialog.get_by_role("alert")).to_have_text(cause)
        dialog.get_by_role("button", name="Cancel").click()
    act(
        page,
        "New experiment",
        "Create",
        name="typed",
        arms='red, green,blue\n "Paris, France" ; 27" screen\n\n',
    )
    expect(page.locator("#arms li")).to_have_text(["red", "green", "blue", "Paris, France", '27" screen'])
    assert replicas[1].get("/experiments/typed")["feedback"]["default_payoff"] == "auto"


def test_freezing_needs_confirming_and_holds_on_both_replicas(page, replicas, url):
    name = replicas[0].create(arms=["a"])

    def statuses():
        return {replica.get(f"/experiments/{name}")["status"] for replica in replicas}

    page.goto(f"{url}?experiment={name}")
    submit(page, "Freeze", "Cancel")
    assert statuses() == {"running"}
    act(page, "Freeze", "Freeze")
    assert statuses() == {"frozen"}
    act(page, "Resume", "Resume")
    assert statuses() == {"running"}


def test_the_control_is_checked_named_switched_changed_and_removed(page, replicas, url):
    name = replicas[0].create(policy=UNIFORM, arms=["red", "green", "blue"])
    path = f"/experiments/{name}"
    page.set_viewport_size({"width": 390, "height": 740})
    page.goto(f"{url}?experiment={name}")

    dialog = submit(page, "Control…", "Save", arm="Gren", percent="12.5")
    expect(dialog).to_contain_text("“Gren” is not one of its known arms. Did you mean “green”?")
    dialog.get_by_role("button", name="Save").click()
    assert replicas[1].get(path)["control"] is None
    dialog.get_by_role("textbox").fill("green")
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator("#earning")).to_contain_text("The control is green, for 12.5% of the traffic.")

    act(page, "Switch off", "Switch off")
    assert served(replicas, name, count=3) == ["grb"] * 2
    expect(page.locator("#earning .figure")).to_have_text("Switched off")

    dialog = submit(page, "Control…", "Save", arm="old, blue")
    dialog.get_by_role("checkbox").check()
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator("#earning")).to_contain_text("The control is old, blue, for 100%")
    expect(page.locator("#earning .chip")).to_have_text("not among its arms")
    assert served(replicas, name, count=3) == ["obr"] * 2

    act(page, "Switch on…", "Switch on")
    assert replicas[1].get(path)["control"] == {"arm": ["old", "blue"], "share": 0.125, "guardrails": []}
    submit(page, "Control…", "Remove the control…").get_by_role("button", name="Remove", exact=True).click()
    told = [
        "Removed the control",
        "share set to 12.5%",
        "is now 'old', 'blue'",
        "Switched off",
        "is now 'green'",
    ]
    expect(page.locator(".changes li")).to_contain_text(told)
    assert not any("group" in replica.post("/select", experiment=name) for replica in replicas)
    assert_in_owners_words(page)


def test_switching_off_needs_no_control_and_switching_on_restores_that(page, replicas, url):
    name = replicas[0].create(local=True)
    page.goto(f"{url}?experiment={name}")
    expect(page.locator("#off")).to_contain_text("Programs that decide in their own process follow")
    act(page, "Switch off", "Switch off")
    assert served(replicas, name, scores={"a": 1, "b": 3, "c": 2}, count=2) == ["bc"] * 2
    act(page, "Switch on…", "Switch on")
    assert replicas[1].get(f"/experiments/{name}")["control"]["share"] == 0


def test_one_bad_day_is_drawn_previewed_voided_and_recounted(page, replicas, url, hold):
    name, start = replicas[0].create(policy=UNIFORM), datetime(2020, 1, 1, tzinfo=UTC)
    rows = [
        {
            "arm": "ab"[n % 2],
            "payoff": 90 if n // 40 == 9 else 12 - 2 * (n % 2),
            "probability": 0.5,
            "decided_at": (start + timedelta(days=n / 40)).isoformat(),
        }
        for n in range(800)
    ]
    import_rows(replicas[0], name, rows)
    page.goto(f"{url}?experiment={name}")
    traffic, payoff = page.locator("#over-time .chart").all()
    means = [float(each) for each in payoff.locator(".readout span b").all_text_contents()]
    assert means == [11] * 9 + [90] + [11] * 10
    payoff.locator(".readout").nth(9).hover()
    expect(page.locator(".readout p:visible")).to_contain_text("Fri Jan 10 2020: 40 observations")
    page.mouse.move(0, 0)
    traffic.press("ArrowLeft")
    expect(page.locator(".readout p:visible")).to_contain_text("Jan 20 2020")

    stretch = {"from": "2020-01-10T00:00", "to": "2020-01-09T00:00"}
    dialog = submit(page, "Void…", "Preview", **stretch, arm="c")
    expect(dialog.get_by_role("alert")).to_have_text("The stretch must end after it begins.")
    dialog.get_by_label("Until").fill("2999-01-01T00:00")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog.get_by_role("alert")).to_have_text("There is nothing of “c” to void in that stretch.")
    dialog.get_by_label("Only this arm").fill("")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text(re.compile("440 of the 800 .* what is decided later is not voided"))
    dialog.get_by_role("checkbox").check()
    dialog.get_by_label("Until").fill("2020-01-11T00:00")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text("This removes 40 of the 800 observations. Their mean payoff is 90.")
    assert [results(replica, name)["observations"] for replica in replicas] == [800] * 2

    hold.touch()
    try:
        dialog.get_by_role("checkbox").check()
        dialog.get_by_role("button", name="Void").click()
        expect(page.locator("#winner .figure")).to_have_text("Recounting")
        expect(page.locator("#arms .chip")).to_have_count(0)
    finally:
        hold.unlink()
    eventually(lambda: [results(replica, name)["mean"] for replica in replicas] == [11] * 2)
    page.reload()
    expect(page.locator("#winner .figure")).to_have_text("a")
    titles = traffic.locator(".readout p > b").all_text_contents()
    assert [title.partition(": ")[2] for title in titles[8:11]] == [
        "40 observations",
        "none",
        "40 observations",
    ]
    expect(traffic.locator(".void")).to_have_count(1)
    assert_in_owners_words(page)


def test_a_warning_about_feedback_is_settled_by_its_button(page, replicas, url):
    name = replicas[0].create(policy=UNIFORM, arms=["a", "b"], feedback={"window_seconds": 1}, seed=1)
    buys = iter([True, False, False, False] * 100)
    play(replicas[0], name, 400, lambda arm: 20 if next(buys) else None)
    eventually(lambda: "missing_feedback" in warnings(replicas[1], name))
    page.goto(f"{url}?experiment={name}")
    expect(page.locator("#wiring")).to_contain_text("75% of the choices had no feedback. They are left out.")
    assert_in_owners_words(page)
    act(page, "Silence means no purchase or click", "Apply")
    eventually(lambda: [results(replica, name)["mean"] for replica in replicas] == [5] * 2)
    expect(page.locator("#wiring")).to_contain_text(
        "75% of the choices had no feedback. Each counts as 0 after"
    )
    expect(page.locator("#warnings .remedies")).to_have_count(0)


def test_an_undecided_experiment_can_be_told_to_prove_a_winner(page, replicas, url):
    name = replicas[0].create(policy={"name": "auto", "min_probability": 0.02}, arms=["a", "b"], seed=1)
    payoffs = iter([1, 2, 3, 4] * 50)
    play(replicas[0], name, 200, lambda arm: next(payoffs))
    before = replicas[1].get(f"/experiments/{name}")["policy"]
    page.goto(f"{url}?experiment={name}")
    assert_in_owners_words(page)
    act(page, "Prove a winner sooner", "Apply")
    assert replicas[1].get(f"/experiments/{name}")["policy"] == before | {"aim": "prove"}
