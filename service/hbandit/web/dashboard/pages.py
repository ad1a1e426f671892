"""Each page as HTML. Templates escape everything but the charts, which hold no text of users'."""

from collections.abc import Mapping
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hbalgo.statistics.intervals import FEWEST_OBSERVATIONS
from hbandit.contract.experiments import ExperimentPage, ExperimentView
from hbandit.contract.results import ArmResult, ResultsView
from hbandit.engine.reports.results import Reading
from hbandit.refusals import Refusal
from hbandit.web.dashboard import numbers, snippets

_ROWS = 100
_WITHHELD = {
    "few_observations": f"needs {FEWEST_OBSERVATIONS} observations",
    "rare_payoffs": "too few payoffs differ",
    "heavy_tail": "tail too heavy to tell",
    "poor_overlap": "seldom tried in some contexts",
    "no_probabilities": "no logged probabilities",
}

_templates = Environment(
    loader=PackageLoader("hbandit.web.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(number=numbers.number, count="{:,}".format, percent=numbers.percent)


class Site(NamedTuple):
    """What every page needs: the address it was asked at, and the nonce of its script."""

    url: str
    has_keys: bool
    nonce: str


class Axis(NamedTuple):
    """The scale that the arms' intervals share."""

    low: float
    high: float

    def place(self, value: float) -> str:
        """As a CSS percentage, stopping at the ends."""
        return f"{min(max((value - self.low) / (self.high - self.low), 0), 1):.2%}"


def experiments(site: Site, page: ExperimentPage, results: Mapping[str, ResultsView], after: str) -> str:
    return _templates.get_template("experiments.html").render(
        site=site, page=page, results=results, after=after, snippet=snippets.create(site.url, site.has_keys)
    )


def experiment(site: Site, view: ExperimentView, reading: Reading) -> str:
    # Here, because matplotlib would double the service's start-up time.
    from hbandit.web.dashboard.charts import draw

    results = reading.view
    busiest = {arm.arm for arm in sorted(results.arms, key=lambda arm: -arm.observations)[:_ROWS]}
    rows = [arm for arm in results.arms if arm.arm in busiest or arm.arm == results.winner]
    return _templates.get_template("experiment.html").render(
        site=site,
        experiment=view,
        results=results,
        rows=rows,
        axis=_axis(rows),
        withheld=_WITHHELD,
        by_first_slots=reading.findings.by_first_slots,
        charts=draw(reading.findings) if results.observations else None,
        snippet=snippets.call(site.url, site.has_keys, view),
    )


def refusal(site: Site, refused: Refusal) -> str:
    return _templates.get_template("refusal.html").render(site=site, refusal=refused)


def _axis(arms: list[ArmResult]) -> Axis:
    """Holds the means of the arms that have intervals, and all but the far wider of those."""
    judged = [(arm.mean or 0, *arm.interval) for arm in arms if arm.interval]
    if not judged:
        return Axis(0, 1)
    means, lows, highs = zip(*judged, strict=True)
    reach = 3 * sorted(high - low for _, low, high in judged)[(len(judged) - 1) // 2]
    low, high = max(min(lows), min(means) - reach), min(max(highs), max(means) + reach)
    margin = (high - low) / 50 or abs(low) or 1
    return Axis(low - margin, high + margin)
