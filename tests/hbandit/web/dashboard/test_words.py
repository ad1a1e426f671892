"""What the dashboard says and draws, without a browser."""

from datetime import UTC, datetime
from types import SimpleNamespace as View

import pytest

from hbalgo import Problem
from hbalgo.offer import Observation, Offer
from hbalgo.statistics import Summary
from hbandit.contract.corrections import ChangeView
from hbandit.contract.results import LiftView, SilenceView
from hbandit.web.dashboard.arms import arm_table
from hbandit.web.dashboard.changes import Entry, entries
from hbandit.web.dashboard.numbers import ago, change, digits_apart, number, percent, set_share
from hbandit.web.dashboard.over_time import OverTime
from hbandit.web.dashboard.questions import against_uniform, alarms
from hbandit.web.dashboard.words import advice, prose, silence

DAY = 86_400


@pytest.mark.parametrize(
    ("goal", "value", "interval", "expected"),
    [
        ("maximize", 0.457, (2.957 - 4.947, 2.957 - 1.657), ("+18%", "−40% to +78%")),
        ("minimize", -0.457, (1.657 - 2.957, 4.947 - 2.957), ("+18%", "−40% to +78%")),
        # The uniform mean may be below 0, so it has no percentages.
        ("maximize", 0.457, (-2, 4), ("+0.457", "−2.00 to +4.00")),
    ],
)
def test_each_end_of_the_lift_is_a_share_of_its_own_uniform_mean(goal, value, interval, expected):
    assert against_uniform(LiftView(value=value, interval=interval, uniform_mean=2.5), goal) == expected


def test_means_get_the_digits_that_tell_them_apart():
    means = [120.1, 120.3, 0.1 + 0.2, 0.3, None]
    assert [number(mean, digits_apart(means)) for mean in means] == [
        "120.1",
        "120.3",
        "0.3000",
        "0.3000",
        "–",
    ]


def test_times_have_the_right_plurals():
    assert [ago(seconds) for seconds in (-1, 119, 7200)] == ["just now", "1 minute ago", "2 hours ago"]


def test_backticks_become_code_except_in_users_text():
    expected = "The arm&#39;s <code>auto</code> of &#39;`&lt;b&gt;`&#39;"
    assert prose("The arm's `auto` of '`<b>`'") == expected


def test_shares_and_changes_are_not_rounded_into_untruths():
    assert [percent(share) for share in (0.0004, 0.9997, 1)] == ["<0.1%", ">99.9%", "100%"]
    assert [set_share(share) for share in (0, 0.07, 0.9997, 1)] == ["0%", "7%", "99.97%", "100%"]
    assert [change(share) for share in (-1.7e-16, -0.00004, 0.25)] == ["0%", "−0.0040%", "+25%"]
    lift = LiftView(value=-2e-15, interval=(-2e-15, 4e-15), uniform_mean=-7)
    assert against_uniform(lift, "maximize") == ("0", "0 to 0")


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("They came 7,776,000 seconds late. Raise `feedback.revise_seconds`.", "They came 90 days late."),
        ('It is left out. If so, set `feedback.default_payoff` to "auto".', "It is left out."),
        (
            "One payoff of 1.5e+06 dominates '1e+06 seconds'.",
            "One payoff of 1,500,000 dominates '1e+06 seconds'.",
        ),
        ("A `raw_mean` may mislead.", "A raw mean may mislead."),
    ],
)
def test_warnings_lose_what_only_a_programmer_can_use(message, expected):
    assert advice(message).unescape() == expected


@pytest.mark.parametrize(
    ("share", "counted_as", "expected"),
    [
        (None, None, ""),
        (None, 5, "A choice with no feedback counts as 5.00 after 3 minutes."),
        (0, 0, "Lately every choice has had feedback."),
        (0.8, 0, "Lately 80% of the choices had no feedback. Each counts as 0 after 3 minutes."),
        (0.05, None, "Lately 5.0% of the choices had no feedback. They are left out."),
    ],
)
def test_silence_is_told_in_words(share, counted_as, expected):
    assert silence(SilenceView(share=share, counted_as=counted_as, due_seconds=180)) == expected


def over_time(changes, span=""):
    summary = Summary(Problem())
    for at in range(100 * DAY, 104 * DAY, 60):
        summary.update(Observation(Offer(["a"]), "a", 1.0, 1.0), at)
    return OverTime(summary.digest(), changes, span)


def test_a_change_is_marked_at_its_time_and_a_span_shows_the_newest():
    changes = [Entry(1, datetime.fromtimestamp(101 * DAY, UTC), "Frozen")]
    whole, recent = (over_time(changes, span) for span in ("", "24h"))
    assert (whole.step, whole.traffic().marks) == ("1 hour", [(25, "1")])
    assert (recent.step, recent.traffic().marks) == ("1 hour", [])


def test_only_what_a_void_emptied_is_shaded():
    def void(corrected, **more):
        stretch = {"from": "1970-04-12T00:00:00Z", "to": "2999-01-01T00:00:00Z", **more}
        at = datetime.fromtimestamp(102 * DAY, UTC)
        return ChangeView(at=at, kind="correction", detail={"void": stretch, "corrected": corrected})

    listed = entries([void(5), void(0), void(3, arm="a")])
    assert [each.text.partition(",")[0] for each in listed] == [
        "Voided 5 choices",
        "Found nothing to void",
        "Voided 3 choices of 'a'",
    ]
    assert listed[0].text.endswith("to Apr 13 1970, 00:00 UTC")
    assert [shape.path for shape in over_time(listed).voids] == ["M25.00 0H50.00V100H25.00z"]


def test_a_recount_hides_the_warnings_about_what_was_voided():
    warnings = [View(code="recounting"), View(code="gaps_reversed")]
    assert alarms(View(leader=None, warnings=warnings)) == warnings[:1]


def test_an_arm_that_never_ran_beside_the_leader_is_listed_last():
    gaps = {"lucky": (0, "never_compared"), "second": (2, "heavy_tail"), "first": (0, None)}
    arms = [
        View(arm=arm, mean=1, observations=1, gap=View(value=value, withheld=withheld, interval=None))
        for arm, (value, withheld) in gaps.items()
    ]
    table = arm_table(View(arms=arms, leader="first"), View(search="", sort="", page=1))
    assert [each.arm for each in table.page.items] == ["first", "second", "lucky"]
