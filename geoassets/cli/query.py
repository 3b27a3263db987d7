"""The `sql` command."""

import json
import math
import sys
from collections.abc import Iterator
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any

import typer

from geoassets.cli.terminal import DataDirectoryOption, print_message, print_table
from geoassets.common.errors import UserError
from geoassets.storage.data_directory import DataDirectory

_MAX_TABLE_ROWS = 200


class OutputFormat(StrEnum):
    """The output format of `geoassets sql`."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def sql(
    query: Annotated[str, typer.Argument(help='For example "FROM city_overview", or "SHOW TABLES".')],
    data: DataDirectoryOption = None,
    output: Annotated[
        OutputFormat, typer.Option("--format", "-f", help="The output format. csv is safe to open in a spreadsheet.")
    ] = OutputFormat.TABLE,
) -> None:
    """Query the published database, read-only."""
    from geoassets.storage.query import connect_read_only

    with connect_read_only(DataDirectory.from_path(data)) as connection:
        if query.encode(errors="replace").decode() != query:
            raise UserError("The query is not valid UTF-8. Set the terminal's encoding to UTF-8.")
        if not connection.extract_statements(query):
            raise UserError('The query is empty. Try "SHOW TABLES".')
        column_names = [column[0] for column in connection.execute(query).description or []]

        def fetch_rows() -> Iterator[tuple[Any, ...]]:
            while batch := connection.fetchmany(10_000):
                yield from batch

        if output is OutputFormat.CSV:
            from geoassets.common.spreadsheets import write_csv

            write_csv(sys.stdout, column_names, fetch_rows())
        elif output is OutputFormat.JSON:
            unique_column_names = [
                name if name not in column_names[:index] else f"{name}_{index}"
                for index, name in enumerate(column_names)
            ]
            print(
                json.dumps(
                    [dict(zip(unique_column_names, map(_to_json_value, row), strict=True)) for row in fetch_rows()],
                    default=str,
                )
            )
        else:
            first_rows = connection.fetchmany(_MAX_TABLE_ROWS + 1)
            print_table(column_names, first_rows[:_MAX_TABLE_ROWS])
            if len(first_rows) > _MAX_TABLE_ROWS:
                print_message(f"These are the first {_MAX_TABLE_ROWS} rows. --format csv prints all.", "yellow")


def _to_json_value(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
