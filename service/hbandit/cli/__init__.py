"""The `hbandit` command. Commands import what they need when they run, so that `--help` is quick."""

import typer

from hbandit.cli.backtest import backtest
from hbandit.cli.correct import correct
from hbandit.cli.demo import demo
from hbandit.cli.serve import migrate, serve
from hbandit.cli.simulate import simulate
from hbandit.cli.transfer import export_log, import_log

main = typer.Typer(
    help="A decision service for heavy-tailed payoffs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (serve, demo, simulate, backtest, migrate, correct):
    main.command()(command)
main.command("import")(import_log)
main.command("export")(export_log)
