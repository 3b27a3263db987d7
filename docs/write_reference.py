"""Generate reference.md from the schemas, the settings and the packaged SQL."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import duckdb

from geoassets.assets.graph import SCHEMAS
from geoassets.config.load import get_section_classes
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.publish import publish_snapshot

OUTPUT_PATH = Path(__file__).with_name("reference.md")


def _format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (header, ["---"] * len(header), *rows))


def _describe_settings() -> Iterable[str]:
    def format_value(value: object) -> str:
        return "" if value in (None, {}) else f"`{json.dumps(value)}`"

    yield '## Settings\n\nAll are optional, and go in `city.toml`. `preset = "paper"` changes the defaults as shown.'
    for key, section in sorted(get_section_classes().items()):
        shorthand_note = f" `{key} = …` sets `{section.shorthand}`." if section.shorthand else ""
        yield f"### [{key}]\n\n{section.__doc__}{shorthand_note}"
        fields = section.model_fields.items()
        rows = [
            (f"`{name}`", format_value(field.default), format_value(section.paper.get(name)), field.description)
            for name, field in fields
        ]
        yield _format_table(["Setting", "Default", "Paper", "Meaning"], rows)


def _describe_database(connection: duckdb.DuckDBPyConnection) -> Iterable[str]:
    for title, kind in (("Tables", "table"), ("Views", "view")):
        yield f"## {title}\n\nEach also has the column `city`."
        listing_query = f"SELECT {kind}_name, comment FROM duckdb_{kind}s() WHERE NOT internal ORDER BY 1"
        for name, comment in connection.sql(listing_query).fetchall():
            yield f"### {name}\n\n{comment}"
            columns_query = (
                "SELECT '`' || column_name || '`', data_type, comment FROM duckdb_columns() "
                "WHERE table_name = ? AND column_name != 'city' AND NOT internal ORDER BY column_index"
            )
            yield _format_table(["Column", "Type", "Meaning"], connection.execute(columns_query, [name]).fetchall())
    macros_query = "SELECT function_name, parameters, comment FROM duckdb_functions() WHERE NOT internal ORDER BY 1"
    yield "## Macros"
    rows = [
        (f"`{name}({', '.join(parameters)})`", comment)
        for name, parameters, comment in connection.sql(macros_query).fetchall()
    ]
    yield _format_table(["Macro", "Gives"], rows)


def render_reference() -> str:
    """Return the Markdown text of reference.md."""
    with tempfile.TemporaryDirectory() as directory:
        publish_snapshot(data_directory := DataDirectory.from_path(directory), SCHEMAS)
        with duckdb.connect(data_directory.database, read_only=True) as connection:
            parts = [
                "# Reference",
                "Look up any setting, table or column here. `docs/write_reference.py` writes this page.",
                *_describe_settings(),
                *_describe_database(connection),
            ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8")
