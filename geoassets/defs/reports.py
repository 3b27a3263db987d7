"""Materialization reports of up-to-date assets, shared by runs and the command line."""

from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from geoassets.charts.city import render_city_charts
from geoassets.defs.lineage import PUBLICATION_ASSET, UP_TO_DATE_CHECK, compute_data_version
from geoassets.defs.metadata import build_step_metadata, build_table_metadata
from geoassets.pipeline.staleness import CityState
from geoassets.pipeline.step import Step
from geoassets.schemas.table import Table
from geoassets.storage.published import PublishedCity
from geoassets.storage.records import MaterializationRecord
from geoassets.storage.store import CityStore


@dataclass(frozen=True)
class MaterializationReport:
    """The data version, metadata, check results and notes of one asset's materialization."""

    asset: str
    data_version: str
    metadata: dict[str, Any]
    failure_messages: dict[str, str | None] = field(default_factory=lambda: {UP_TO_DATE_CHECK: None})
    """The failure message of each check, by name; None if it passed."""
    notes: list[str] = field(default_factory=list)


def build_step_report(state: CityState, step: Step, is_computed: bool) -> MaterializationReport:
    """Return the report of `step`. `is_computed` is False if its stored result was reused."""
    record = state.records[step.name]
    metadata = build_step_metadata(state, step) | {"computed": is_computed}
    failure_messages = {name: record.warnings.get(name) for name in step.checks} | {UP_TO_DATE_CHECK: None}
    notes = [f"{step.name}: {note}" for note in (*record.notes, record.retry) if note]
    return MaterializationReport(step.name, compute_data_version(record), metadata, failure_messages, notes)


def build_table_report(store: CityStore, schema: type[Table], record: MaterializationRecord) -> MaterializationReport:
    """Return the report of a table that has no step, such as a benchmark table."""
    return MaterializationReport(
        schema.get_table_name(), compute_data_version(record), build_table_metadata(store, schema, record)
    )


def build_publication_report(state: CityState) -> MaterializationReport:
    """Return the report of the city's publication, with the database path and the city's charts."""
    charts = render_city_charts(PublishedCity(state.store).scan_table)
    metadata: dict[str, Any] = {"database": dg.MetadataValue.path(state.store.data_directory.database)}
    return MaterializationReport(
        PUBLICATION_ASSET,
        compute_publication_version(state),
        metadata | {title: dg.MetadataValue.md(text) for title, text in charts.items()},
    )


def compute_publication_version(state: CityState) -> str:
    """Return the publication's data version, which covers all of the city's records."""
    return compute_data_version(*(record for _, record in sorted(state.records.items())))
