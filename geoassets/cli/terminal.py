"""The options that commands share, and terminal output that never interprets user text as markup."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoassets.common.control_characters import sanitise_label

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

DataDirectoryOption = Annotated[
    Path | None, typer.Option(help="The data folder. By default GEOASSETS_DATA, or ./data.", show_default=False)
]
CityArgument = Annotated[str, typer.Argument(help="The city's folder name.")]
CitiesArgument = Annotated[
    list[str] | None, typer.Argument(help="City names. Default: all cities.", show_default=False)
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
IncludeWithheldOption = Annotated[
    bool, typer.Option("--include-withheld", help="Write homes, hidden places and other withheld places to the files.")
]
_NON_TERMINAL_WIDTH_CHARACTERS = 200


def create_console(stderr: bool = False) -> "Console":
    """Return a console for standard output, or for standard error, with markup and highlighting disabled."""
    from rich.console import Console

    rich_console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not rich_console.is_terminal:
        rich_console.width = _NON_TERMINAL_WIDTH_CHARACTERS
    return rich_console


def print_message(text: str = "", style: str | None = None, stderr: bool = False) -> None:
    """Print `text` in the Rich `style`, without control characters or line wrapping."""
    create_console(stderr).print(sanitise_label(text), style=style, soft_wrap=True)


def print_error(text: str) -> None:
    """Print `text` as an error on standard error."""
    print_message(f"Error: {text}", "red", stderr=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print `rows` as a table with the column names `header`. Numeric columns are right-aligned."""
    from rich import box
    from rich.table import Table

    rows = list(rows)
    if title:
        print_message()
        print_message(title, "bold")
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column_index, name in enumerate(header):
        is_numeric_column = any(
            isinstance(row[column_index], int | float) and not isinstance(row[column_index], bool) for row in rows
        )
        table.add_column(sanitise_label(name), justify="right" if is_numeric_column else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_format_cell, row))
    create_console().print(table)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.8g}"
    if isinstance(value, list):
        return ", ".join(map(_format_cell, value))
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return "" if value is None else sanitise_label(str(value))


def create_progress_display() -> "Progress":
    """Return a transient progress display on standard error, disabled if standard error is not a terminal."""
    from rich.progress import Progress, ProgressColumn, SpinnerColumn, Task, TimeElapsedColumn
    from rich.text import Text

    class DescriptionColumn(ProgressColumn):
        def render(self, task: Task) -> Text:
            return Text(sanitise_label(task.description), no_wrap=True)

    rich_console = create_console(stderr=True)
    columns = SpinnerColumn(), DescriptionColumn(), TimeElapsedColumn()
    return Progress(
        *columns, console=rich_console, transient=True, disable=not rich_console.is_terminal, redirect_stdout=False
    )
