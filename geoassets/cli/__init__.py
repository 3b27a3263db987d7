"""The command line. Commands import their dependencies lazily, so that `--help` and `sql` start quickly."""

import io
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from geoassets.cli import benchmark, exchange, flickr, operate, plans, query, results, serve, status
from geoassets.cli.terminal import DataDirectoryOption, print_error
from geoassets.common.errors import UserError, format_error
from geoassets.storage.data_directory import DATA_DIRECTORY_VARIABLE

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS_BY_HELP_PANEL: dict[str, tuple[Callable[..., None], ...]] = {
    "Build": (operate.demo, operate.refresh, status.status, operate.erase, operate.ui, operate.worker),
    "Ask": (query.sql, results.recommend, plans.plan, plans.travel, results.report, serve.serve),
    "Compare methods": (benchmark.benchmark, benchmark.score),
    "Get and share data": (exchange.datasets, flickr.flickr, exchange.extract, exchange.pictures, exchange.export),
}
for _panel, _commands in _COMMANDS_BY_HELP_PANEL.items():
    for _command in _commands:
        # A negative latitude would be parsed as an option.
        _context_settings = {"ignore_unknown_options": _command is plans.travel}
        app.command(rich_help_panel=_panel, context_settings=_context_settings)(_command)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"geoassets {version('geoassets')}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    data: DataDirectoryOption = None,
    _version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Build places, trips, recommendations and itineraries from a city's geotagged photos or check-ins."""
    if data:
        os.environ[DATA_DIRECTORY_VARIABLE] = str(data)


def main() -> None:
    """Run the command line. A `UserError` or `OSError` is printed on one line, with exit status 1."""
    # Results must not depend on the thread count of BLAS (linear algebra), and cities already run in parallel.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (UserError, OSError) as error:
        print_error(format_error(error))
        sys.exit(1)
