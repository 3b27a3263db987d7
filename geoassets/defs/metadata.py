"""The asset metadata that the Dagster UI shows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import dagster as dg
import numpy as np
import polars as pl

from geoassets.charts.svg import render_line_chart, svg_to_markdown
from geoassets.defs.lineage import FILE_GROUPS_BY_SOURCE
from geoassets.pipeline.staleness import CityState
from geoassets.pipeline.step import Step
from geoassets.pipeline.timing import Timing
from geoassets.privacy.previews import select_preview_rows
from geoassets.schemas.table import Table
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore

_PREVIEW_ROW_COUNT = 5
_MAX_PREVIEW_VALUE_LENGTH = 80
_MAX_LISTED_FILES = 20


def build_column_metadata(schema: type[Table]) -> dict[str, Any]:
    """Return the table name and the column schema of `schema`."""
    name, _, columns = schema.get_documentation()
    return {
        "dagster/table_name": name,
        "dagster/column_schema": dg.TableSchema([dg.TableColumn(*column) for column in columns]),
    }


def build_source_metadata(state: CityState, source: str) -> dict[str, Any]:
    """Return the count and the names of the files of `source`; nothing for settings, which may hold secrets.

    Files in a subdirectory are only counted, since their names may be users' ids.
    """
    if source not in FILE_GROUPS_BY_SOURCE:
        return {}
    paths = [path for path in state.files.stat_signatures if FILE_GROUPS_BY_SOURCE[source].matches(path)]
    directory_counts = Counter(path.partition("/")[0] for path in paths if "/" in path)
    entries = [path for path in paths if "/" not in path]
    entries += [f"{directory}/ ({count:,})" for directory, count in directory_counts.items()]
    if len(entries) > _MAX_LISTED_FILES:
        entries[_MAX_LISTED_FILES:] = ["…"]
    return {"files": ", ".join(entries) or "none", "file_count": len(paths)}


def build_timing_metadata(timing: Timing | None) -> dict[str, Any]:
    """Return the start and the duration of a computation; nothing if `timing` is None, as for a reused asset."""
    if timing is None:
        return {}
    return {
        "started_at": dg.MetadataValue.timestamp(timing.started_at),
        "duration_seconds": round(timing.duration_seconds, 3),
    }


def build_step_metadata(state: CityState, step: Step) -> dict[str, Any]:
    """Return the metrics of `step`, the table metadata and, for an empty table, the reason why it is empty."""
    store = state.store
    record = state.records[step.name]
    metrics = step.extract_metrics(store.read_asset(record)) if step.extract_metrics else {}
    empty_note = (
        {"empty": record.retry or f"It needs {step.required_input}."} if step.required_input and not record.rows else {}
    )
    poi_tables = [store.scan_table(state.records[name]) for name in ("pois", "new_pois") if name in step.upstream]
    details = {"details": " ".join(record.details)} if record.details else {}
    return {**metrics, **empty_note, **details, **build_table_metadata(store, step.schema, record, poi_tables)}


def build_table_metadata(
    store: CityStore, schema: type[Table], record: MaterializationRecord, poi_tables: Sequence[pl.LazyFrame] = ()
) -> dict[str, Any]:
    """Return the row count, preview and figures of `record`. `poi_tables` are passed to `select_preview_rows`."""
    metadata: dict[str, Any] = {"dagster/row_count": record.rows}
    figures = store.read_display(record)
    public_rows = select_preview_rows(schema, store.scan_table(record), poi_tables)
    if record.rows and public_rows is None:
        metadata["preview"] = (
            "No preview is stored, because the rows describe people or may be withheld. Use `geoassets sql`."
        )
    elif record.rows and public_rows is not None:
        metadata["preview"] = _build_preview(public_rows.head(_PREVIEW_ROW_COUNT).collect())
        figures |= _render_charts(schema.get_table_name(), public_rows)
    return metadata | {title: dg.MetadataValue.md(markdown) for title, markdown in figures.items()}


def _build_preview(rows: pl.DataFrame) -> dg.MetadataValue:
    """Return `rows` as a table value. In Markdown, a user's text could be rendered as a link or an image."""
    records = [dg.TableRecord({name: _truncate_value(value) for name, value in row.items()}) for row in rows.to_dicts()]
    return dg.MetadataValue.table(records, schema=dg.TableSchema([dg.TableColumn(name) for name in rows.columns]))


def _render_charts(name: str, table: pl.LazyFrame) -> dict[str, str]:
    if name == "cnn_models":
        losses = table.select("losses").collect().item().to_numpy()
        return {
            "loss curve": svg_to_markdown(
                render_line_chart(np.arange(len(losses)) + 1, losses, "step", "validation loss")
            )
        }
    if name == "benchmark_topics" and (sweep := table.filter(protocol="warm", metric="ndcg", n=10).collect()).height:
        plot = render_line_chart(sweep["topics"].to_numpy(), sweep["value"].to_numpy(), "topics", "nDCG@10, warm")
        return {"plot": svg_to_markdown(plot)}
    return {}


def _truncate_value(value: object) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= _MAX_PREVIEW_VALUE_LENGTH else text[: _MAX_PREVIEW_VALUE_LENGTH - 1] + "…"
