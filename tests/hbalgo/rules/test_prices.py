import numpy as np
import pytest

from benchmarks.rules.coupons import VALUES, Run, Shop, gain, under_budget
from hbalgo import Offer, create_policy
from hbalgo.rules import Book, Guidance, Rule, Steward, decide
from hbalgo.rules.governor import Tally

DAILY = Rule(metric="discount", budget=1000, period="day")


def plain_shop(seed):
    """Half of the segments buy anyway, so coupons given blindly get half of the best gain."""
    rng = np.random.default_rng(seed)
    shop = Shop(rng)
    shop.chances, shop.baskets = np.array([[0.9, 0.9, 0.9], [0.1, 0.1, 0.9]] * 3), np.full(6, 60.0)
    shop.payoffs, shop.costs = 60 * shop.chances, shop.chances * VALUES
    made = Run(shop, Rule(metric="discount", max_mean=2), delay=5).play(np.arange(2000.0), rng)
    return gain(shop, made) / shop.best_gain(2), np.mean([each.cost for each in made]) / 2


def test_a_limit_on_the_mean_holds_and_goes_where_it_earns_most():
    share, mean = plain_shop(seed=0)
    assert 0.9 < mean < 1.05 and share > 0.62


def test_a_budget_lasts_each_day_though_costs_are_late():
    for spent, by_nine_tenths, _ in under_budget(seed=0, daily=4000, policy="uniform"):
        assert 0.85 < spent <= 1.02 and by_nine_tenths < spent


def book_of_an_hour():
    """Each minute, 10 choices cost 10 in all, which is reported ten minutes later."""
    book = Book(0)
    for minute in range(60):
        book[DAILY].add(Tally(10, 10), 60 * minute, 60 * minute)
        if minute >= 10:
            book.charge(DAILY, 10, 60 * (minute - 10), 600)
    return book


@pytest.mark.parametrize("now", [3600, 7200])
def test_what_is_still_awaited_is_kept_back_even_if_the_sender_has_stopped(now):
    account = book_of_an_hour()[DAILY]
    assert account.standing(DAILY, now).value == 500
    assert 300 < 10 * account.aim(DAILY, now, 3540, 1).allowance < 410


def test_another_amount_keeps_what_was_spent_and_a_new_period_does_not():
    book, larger = book_of_an_hour(), Rule(metric="discount", budget=2000, period="day")
    book.amend([DAILY], [larger], 3600)
    book[larger].tidy(larger, 80_000)
    assert [book[larger].standing(larger, now).value for now in (80_000, 90_000)] == [500, 0]


def test_guidance_travels_as_plain_arrays():
    steward, offer = Steward([DAILY], None), Offer(["free", "dear"])
    for arm in ["free", "dear"] * 50:
        steward.costs.learn(offer, arm, 1.0, {"discount": 3.0 * (arm == "dear")})
    steward.taught(3600)
    steward.guide(book_of_an_hour(), 3600, 3540)
    restored = Guidance.restore(steward.governor.guidance.snapshot())
    assert restored.aims == steward.governor.guidance.aims
    assert np.allclose(restored.estimates(offer)["discount"].means, [0, 3], atol=0.3)


def test_with_nothing_left_the_policy_still_chooses_among_the_free_arms():
    steward, rng = Steward([DAILY], None), np.random.default_rng(0)
    whole, free = Offer(["a", "b", "c", "dear"]), Offer(["a", "b", "c"])
    for arm in ["a", "a", "a", "b", "c", "dear"] * 100:
        steward.costs.learn(whole, arm, 1.0, {"discount": 3.0 * (arm == "dear")})
    book = book_of_an_hour()
    book.charge(DAILY, 1000, 0, None)
    steward.taught(3600)
    steward.guide(book, 3600, 3540)
    for offer in (whole, free):
        ruling = decide(create_policy("uniform"), offer, 1, rng, steward.governor)
        assert np.allclose(ruling.first[:3], 1 / 3) and not ruling.broke
