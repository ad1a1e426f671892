"""`hbandit simulate`."""

import json
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from hbandit import HbanditError
from hbandit.cli.columns import ArmColumn, AsIs, Missing
from hbandit.cli.connection import Key, patient_client
from hbandit.cli.failure import fail
from hbandit.cli.options import Columns, DateColumn, Decimal, Published, Sheet, split_names


def simulate(
    scenario: Annotated[
        str,
        typer.Argument(help="A named scenario, such as S1, or a table with a column of payoffs per arm."),
    ],
    policy: Annotated[str, typer.Option(metavar="NAME[,NAME]", help="The policies to compare.")] = "auto",
    parameter: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Set a policy's parameter. May be repeated."),
    ] = None,
    published: Published = False,
    url: Annotated[str | None, typer.Option(help="Play against this service. Default: in process.")] = None,
    key: Key = None,
    seeds: Annotated[
        int | None,
        typer.Option(min=1, max=1000, help="Runs of each policy. Default: 3, or 1 with --url and no --plot."),
    ] = None,
    rounds: Annotated[
        int | None,
        typer.Option(min=1, max=1_000_000, help="Decisions in a run. Default: the scenario's own."),
    ] = None,
    goal: Annotated[
        Literal["maximize", "minimize"] | None, typer.Option(help="For a file. Default: maximize.")
    ] = None,
    in_order: Annotated[
        bool, typer.Option("--in-order", help="Play a file's rows in order, not drawn at random.")
    ] = False,
    columns: Columns = None,
    date_column: DateColumn = None,
    arm_column: ArmColumn = None,
    missing: Missing = None,
    as_is: AsIs = False,
    decimal: Decimal = None,
    sheet: Sheet = None,
    delay: Annotated[int, typer.Option(min=0, help="Report each payoff this many decisions late.")] = 0,
    batch: Annotated[int, typer.Option(min=1, max=1000, help="Decisions made before their feedback.")] = 1,
    concurrency: Annotated[int, typer.Option(min=1, max=100, help="Callers at once. Needs --url.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every run's parameters.")] = False,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw cumulative payoff and regret in this file.")
    ] = None,
) -> None:
    """Replay a scenario or your own payoffs, and print each policy's regret beside random choice."""
    from threadpoolctl import threadpool_limits

    from hbalgo import InvalidInput
    from hbandit.simulator import report
    from hbandit.simulator.replay import Pace
    from hbandit.simulator.study import Study
    from hbandit.simulator.worlds import instances

    if concurrency > 1 and url is None:
        fail("--concurrency needs --url; in process, --delay and --batch have the same effect on learning")
    seeds = seeds or (1 if url and not plot else 3)
    try:
        if plot:
            from hbandit.simulator.plot import check_target, draw

            check_target(plot)
        scenarios = instances(
            scenario,
            seeds,
            rounds,
            goal=goal,
            in_order=in_order,
            tell=partial(typer.echo, err=True),
            columns=split_names(columns),
            date_column=date_column,
            arm_column=arm_column,
            missing=missing or (),
            as_is=as_is,
            decimal=decimal,
            sheet=sheet,
        )
        policies = [name.strip().lower() for name in policy.split(",")]
        study = Study(
            Path(scenario).name, scenarios, policies, dict(map(_assignment, parameter or ())), published
        )
        with (
            # As in the service: one thread gives the same sums every time.
            threadpool_limits(1),
            nullcontext() if url is None else patient_client(url, key) as client,
            report.progress(study.decisions) as advance,
        ):
            study.run(Pace(delay, batch, concurrency), client, advance)
        if as_json:
            typer.echo(json.dumps(report.as_json(study), indent=2))
        else:
            report.print_table([study])
        if plot:
            draw(study).savefig(plot, dpi=110)
    except (InvalidInput, HbanditError, OSError) as error:
        fail(str(error))


def _assignment(text: str) -> tuple[str, float | str]:
    name, equals, value = map(str.strip, text.partition("="))
    if not equals:
        fail(f"--set: {text!r} has no value; write it as in exploration=0.1")
    for number in (int, float):
        with suppress(ValueError):
            return name, number(value)
    return name, value
