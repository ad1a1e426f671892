"""`hbandit backtest`."""

import json
import secrets
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hbandit import HbanditError
from hbandit.cli.columns import ArmColumn, AsIs, DateOrder, Missing
from hbandit.cli.connection import Key, patient_client
from hbandit.cli.failure import fail
from hbandit.cli.options import Columns, DateColumn, Decimal, Sheet, split_names

if TYPE_CHECKING:
    from hbandit.files.series import Series

_tell = partial(typer.echo, err=True)


def backtest(
    file: Annotated[
        Path, typer.Argument(help="A column of returns for each arm (0.01 is 1%): CSV, Parquet or .xlsx.")
    ],
    prices: Annotated[bool, typer.Option("--prices", help="The file holds prices, not returns.")] = False,
    percent: Annotated[bool, typer.Option("--percent", help="The file's returns write 1% as 1.")] = False,
    mandate: Annotated[
        Path | None, typer.Option(dir_okay=False, help="The policy's parameters, in a JSON file.")
    ] = None,
    cost: Annotated[
        float | None,
        typer.Option(
            help="Paid on each unit of weight bought or sold; 0.001 is ten basis points. Default: 0."
        ),
    ] = None,
    max_weight: Annotated[
        float | None, typer.Option(help="The most weight that one arm may have. Default: 1.")
    ] = None,
    risk_aversion: Annotated[
        float | None, typer.Option(help="γ in mean − γ/2 · variance. Default: 1.")
    ] = None,
    columns: Columns = None,
    date_column: DateColumn = None,
    arm_column: ArmColumn = None,
    date_order: DateOrder = None,
    missing: Missing = None,
    as_is: AsIs = False,
    periods_per_year: Annotated[
        float | None, typer.Option(help="Default: by the file's dates, or 252 if it has none.")
    ] = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    url: Annotated[str | None, typer.Option(help="Play against this service. Default: in process.")] = None,
    key: Key = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Draw growth and drawdown in this file.")
    ] = None,
) -> None:
    """Play a file of returns in order with the portfolio policy, against equal weights and buy-and-hold."""
    from threadpoolctl import threadpool_limits

    from hbalgo import InvalidInput, Problem, create_policy
    from hbalgo.allocation import Costs
    from hbalgo.offer import ArmSet
    from hbandit.files import series
    from hbandit.simulator import allocators, backtest_report

    flags = {"max_weight": max_weight, "cost": cost, "risk_aversion": risk_aversion}
    experiment = None if url is None else f"backtest-{secrets.token_hex(3)}"
    try:
        parameters = {"max_weight": 1.0, "cost": 0.0, "risk_aversion": 1.0}
        parameters |= _read_mandate(mandate) if mandate else {}
        parameters |= {name: value for name, value in flags.items() if value is not None}
        if plot:
            from hbandit.simulator.plot import check_target

            check_target(plot)
        table = series.read_returns(
            file,
            columns=split_names(columns),
            date_column=date_column,
            arm_column=arm_column,
            date_order=date_order,
            missing=missing or (),
            as_is=as_is,
            prices=prices,
            percent=percent,
            decimal=decimal,
            sheet=sheet,
        )
        _tell("\n".join(table.notes))
        if periods_per_year is None:
            periods_per_year = _periods_per_year(table)
        # Refuses wrong settings before the service is given an experiment.
        policy = create_policy("portfolio", Problem(arms=ArmSet(table.names)), **parameters)
        costs = Costs(policy.settings.cost, policy.settings.costs or {})
        # As in the service: one thread gives the same sums every time.
        with threadpool_limits(1), nullcontext() if url is None else patient_client(url, key) as client:
            allocator: allocators.Allocator
            if client and experiment:
                allocator = allocators.OverHttp(client, experiment, parameters)
                _tell(f"The experiment {experiment} stays on the service.")
            else:
                allocator = allocators.InProcess(policy)
            result = allocators.play(allocator, table, costs, periods_per_year)
            warnings = allocator.warnings()
        for message in warnings.values():
            _tell(f"Warning: {message}")
        if as_json:
            setup = {"arms": table.names, "parameters": parameters, "periods_per_year": periods_per_year}
            extras = {"experiment": experiment, "warnings": warnings}
            typer.echo(json.dumps(setup | backtest_report.as_json(result) | extras, indent=2))
        else:
            backtest_report.print_table(result, periods_per_year, costs)
        if plot:
            backtest_report.draw(result, file.name).savefig(plot, dpi=110)
    except (InvalidInput, HbanditError, OSError) as error:
        fail(str(error))


def _read_mandate(file: Path) -> dict[str, Any]:
    """It is checked as the service would check it, so that both ways of playing take the same files."""
    from pydantic import TypeAdapter, ValidationError

    from hbandit.contract.faults import invalid
    from hbandit.contract.policies import AnyPolicyBody

    try:
        given = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        fail(f"{file} is not JSON: {error}")
    if not isinstance(given, dict) or given.setdefault("name", "portfolio") != "portfolio":
        fail(f'{file} must hold the parameters of `portfolio`, as in {{"max_weight": 0.1}}')
    try:
        return TypeAdapter(AnyPolicyBody).validate_python(given).model_dump(include=given.keys() - {"name"})
    except ValidationError as error:
        fail(f"{file}: {invalid(error.errors()).detail.removeprefix('portfolio.')}")


def _periods_per_year(table: "Series") -> float:
    from hbandit.files.series import TRADING_DAYS, periods_per_year

    if found := periods_per_year(table):
        _tell(f"By the dates, a year has {found:,g} periods.")
        return found
    _tell(
        f"No dates show how long a period is, so a year is taken as {TRADING_DAYS}; see --periods-per-year."
    )
    return TRADING_DAYS
