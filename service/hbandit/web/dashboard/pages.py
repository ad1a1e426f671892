"""Each page as HTML. The templates escape everything."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hbalgo import ALLOCATING_POLICIES
from hbandit.contract.corrections import ChangePage
from hbandit.engine.reports.overview import Overview
from hbandit.engine.reports.reasons import Explained
from hbandit.engine.reports.results import Reading
from hbandit.refusals import Refusal
from hbandit.web.dashboard import (
    arms,
    charts,
    learned,
    numbers,
    over_time,
    questions,
    reasons,
    rules,
    snippets,
    words,
)
from hbandit.web.dashboard.changes import Entry, entries, told
from hbandit.web.dashboard.paging import Address, Page

EXPERIMENT_ORDERS = {
    "name": "By name",
    "feedback": "Latest feedback",
    "observations": "Most observations",
    "newest": "Newest",
}

_templates = Environment(
    loader=PackageLoader("hbandit.web.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    number=numbers.number,
    digits_apart=numbers.digits_apart,
    between=numbers.between,
    count="{:,}".format,
    counted=numbers.counted,
    percent=numbers.percent,
    change=numbers.change,
    duration=numbers.duration,
    rate=numbers.rate,
    set_share=numbers.set_share,
    ordinal=numbers.ordinal,
    beyond_rounding=numbers.beyond_rounding,
    date=charts.date,
    prose=words.prose,
    advice=words.advice,
    silence=words.silence,
    told=told,
    in_words=rules.in_words,
    use=rules.use,
    is_outdated=questions.is_outdated,
    importances=reasons.importances,
    circumstances=reasons.circumstances,
    best_arm=reasons.best_arm,
    effects=reasons.effects,
    considered=reasons.considered,
    answers=questions.answers,
    alarms=questions.alarms,
    unread=questions.unread,
    against_control=questions.against_control,
)
_templates.tests.update(refusal=lambda value: isinstance(value, Refusal))


class Site(NamedTuple):
    """What every page needs: the address it was asked at, and the nonce of its script."""

    url: str
    has_keys: bool
    signed_in: bool
    nonce: str


def experiments(
    site: Site, address: Address, page: Page[str], found: Mapping[str, Overview | Refusal]
) -> str:
    return _templates.get_template("experiments.html").render(
        site=site,
        address=address,
        page=page,
        found=found,
        orders=EXPERIMENT_ORDERS,
        snippet=snippets.create(site.url, site.has_keys),
    )


def experiment(
    site: Site,
    address: Address,
    overview: Overview,
    changes: ChangePage,
    known_arms: list[str],
    state: Mapping[str, Any],
    why: Explained | Refusal | None,
    latest: str | None,
) -> str:
    """`why` is of the decision that the address asks about, and `latest` the id of one to suggest."""
    view, reading, listed = overview.experiment, overview.reading, entries(changes.changes)
    allocates = view.policy["name"] in ALLOCATING_POLICIES
    named = view.control.arm if view.control else None
    if isinstance(reading, Refusal) or not reading.view.observations:
        template, shown = "experiment.html", {}
    elif allocates:
        template, shown = "allocation.html", _of_allocations(reading, address)
    else:
        template, shown = "choices.html", _of_choices(reading, address, listed)
        shown |= {"state": state, "drawing": learned.drawing(reading.findings.problem, state)}
        shown |= {"why": why, "latest": latest}
    return _templates.get_template(template).render(
        site=site,
        address=address,
        overview=overview,
        experiment=view,
        allocates=allocates,
        results=None if isinstance(reading, Refusal) else reading.view,
        changes=listed,
        known_arms=known_arms,
        control_arms=[named] if isinstance(named, str) else named or [],
        more_changes=changes.next is not None,
        snippet=snippets.call(site.url, site.has_keys, view, allocates),
        **shown,
    )


def sign_in(site: Site) -> str:
    return _templates.get_template("sign_in.html").render(site=site)


def refusal(site: Site, refused: Refusal) -> str:
    return _templates.get_template("refusal.html").render(site=site, refusal=refused)


def _of_choices(reading: Reading, address: Address, changes: list[Entry]) -> dict[str, Any]:
    findings = reading.findings
    # A summary of format 1 has none.
    has_times = findings.digest.calendar.size or findings.digest.timeline.size
    return {
        "findings": findings,
        "table": arms.arm_table(reading.view, address),
        "orders": arms.ORDERS,
        "colours": over_time.colours(findings.digest),
        "over_time": over_time.OverTime(findings.digest, changes, address.span) if has_times else None,
        "tail": charts.tail_chart(findings.tail),
    }


def _of_allocations(reading: Reading, address: Address) -> dict[str, Any]:
    return {
        "weights": reading.weights,
        "page": arms.weight_table(reading.weights or {}, address),
        "orders": arms.WEIGHT_ORDERS,
        "growth": charts.growth_chart(reading.points),
        "points": reading.points,
    }
