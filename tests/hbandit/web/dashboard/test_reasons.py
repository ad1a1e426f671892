"""Which features matter, and why a decision was made."""

from playwright.sync_api import expect

from tests.hbandit.web.api.test_scores import pages


def test_the_features_that_matter_and_the_reasons_for_a_decision(sqlite_server, page):
    name = sqlite_server.create(feedback={"default_payoff": None}, seed=1)
    for seed in range(4):
        pages(sqlite_server, name, 100, seed, scored=False)
    arms = [{"id": arm, "features": {"price": price}} for arm, price in (("<b>", 4), ("cheap", 1))]
    sqlite_server.post(
        "/select", experiment=name, arms=arms, scores={"<b>": 0.75}, decision_id="d/1", explain=True
    )
    page.goto(f"{sqlite_server.url}/?experiment={name}")
    expect(page.locator("#features th").first).to_have_text("price")
    expect(page.locator("#slots")).to_contain_text("in the\xa02nd")

    page.locator("#latest").click()
    expect(page.locator("#why")).to_contain_text("what the policy believes now")
    expect(page.locator("#considered tbody tr")).to_have_count(4)

    page.get_by_label("Decision id").fill("d/1")
    expect(page.locator("#why")).to_contain_text("those that it was made from")
    expect(page.locator("#considered tr", has_text="<b>")).to_contain_text("0.750")
    expect(page.locator("#why .weighed")).to_contain_text("price")

    page.get_by_label("Decision id").fill("absent")
    expect(page.locator("#why")).to_contain_text("no decision absent")
