"""What the dashboard says and draws, without a browser."""

from datetime import UTC, datetime

import pytest

from hbalgo import Problem
from hbalgo.offer import Observation, Offer
from hbalgo.statistics import Findings, Summary
from hbandit.contract.results import LiftView
from hbandit.web.dashboard.changes import Entry
from hbandit.web.dashboard.charts import OverTime
from hbandit.web.dashboard.numbers import ago, digits_apart, number
from hbandit.web.dashboard.pages import prose
from hbandit.web.dashboard.questions import against_uniform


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
    expected = "The arm&#39;s <code>mean</code> of &#39;`&lt;b&gt;`&#39;"
    assert prose("The arm's `mean` of '`<b>`'") == expected


def test_a_change_is_marked_at_its_time_and_a_span_shows_the_newest():
    summary, day = Summary(Problem()), 86_400
    for at in range(100 * day, 104 * day, 600):
        summary.update(Observation(Offer(["a"]), "a", 1.0, 1.0), at)
    findings = Findings(summary, uses_context=False, uses_features=False)
    changes = [Entry(1, datetime.fromtimestamp(101 * day, UTC), "Frozen")]
    whole, recent = (OverTime(findings, changes, span) for span in ("", "24h"))
    assert (whole.step, whole.traffic().marks) == ("2 hours", [(25, "1")])
    assert (recent.step, recent.traffic().marks) == ("30 minutes", [])
