"""The status of each city: fresh and stale assets, warnings and failures."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from geoassets.common.errors import UserError, format_error
from geoassets.config.load import SETTINGS_FILE_NAME, load_settings
from geoassets.config.maps import TileSettings
from geoassets.config.pictures import BackboneSettings
from geoassets.inputs.file_groups import ALL_PICTURE_FILES, WEIGHTS_FILES, is_download, is_picture
from geoassets.inputs.tables.rejection_summary import describe_unread_files
from geoassets.pipeline.benchmark_staleness import describe_benchmark_staleness
from geoassets.pipeline.staleness import CityState, Staleness
from geoassets.pipeline.step import Step
from geoassets.privacy.settings import is_tile_url_withheld
from geoassets.schemas.table import Table
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.publish import get_sql_errors, is_snapshot_current
from geoassets.storage.published import list_published_cities
from geoassets.storage.store import CityStore


@dataclass
class CityStatus:
    """The state of one city, as `geoassets status` reports it."""

    state: str = "fresh"
    """One of fresh, stale, running, interrupted and failed."""
    error: str | None = None
    stale: dict[str, Staleness] = field(default_factory=dict)
    """The reason for each stale asset, by name."""
    rows: dict[str, int] = field(default_factory=dict)
    """The row count of each published table."""
    warnings: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    """Information that needs no attention, such as the unused columns of the input files."""
    would_fill: dict[str, list[str]] = field(default_factory=dict)
    """The empty tables, by the input that would fill them."""


def get_published_status(store: CityStore, steps: Sequence[Step]) -> CityStatus:
    """Return the row counts and warnings of the city's last publication, without checking for staleness."""
    status = CityStatus()
    records = store.read_records("manifest")
    for step in (step for step in steps if step.name in records):
        record = records[step.name]
        status.rows[step.name] = record.rows
        status.warnings += [text for text in (*record.warnings.values(), *record.notes, record.retry) if text]
        status.details += record.details
        if step.required_input and not record.rows and not record.retry:
            status.would_fill.setdefault(step.required_input, []).append(step.name)
    status.warnings = list(dict.fromkeys(status.warnings))
    return status


def list_unread_file_warnings(store: CityStore, steps: Sequence[Step]) -> list[str]:
    """Return a warning that names the files that match no input, if there are any.

    The readers report the files that match an input but cannot be read.
    """
    try:
        files = store.scan_inputs()
        weights_file = load_settings(store.input_directory)[BackboneSettings].weights
    except (UserError, OSError):
        return []  # The refresh reports the error.
    file_groups = {step.files for step in steps if step.files} - {ALL_PICTURE_FILES, WEIGHTS_FILES}
    unread_names = [
        name
        for name in files.stat_signatures
        if name.lower() != SETTINGS_FILE_NAME
        and name != weights_file
        and not is_download(name)
        and not any(file_group.matches(name) for file_group in file_groups)
    ]
    if (
        any(map(is_picture, unread_names))
        and (photos_record := store.read_records("manifest").get("photos"))
        and store.verify_checksums(photos_record)
    ):
        referenced_pictures = set(
            store.scan_table(photos_record).select(pl.col("picture").drop_nulls()).collect()["picture"]
        )
        unread_names = [name for name in unread_names if name not in referenced_pictures]
    description = describe_unread_files(
        dict.fromkeys([*unread_names, *files.skipped_files], "no input has such a name")
    )
    return [description] if description else []


def list_setting_warnings(store: CityStore) -> list[str]:
    """Return a warning if the `[tiles]` URL is withheld from shared pages because it may contain an API key."""
    with suppress(UserError, OSError):  # The refresh reports the error.
        if is_tile_url_withheld(load_settings(store.input_directory)[TileSettings]):
            return [
                "The url under [tiles] appears to contain an API key, so the report and the planning page do not "
                "use it. "
                "If their readers may see the key, set is_key_public = true there."
            ]
    return []


def get_city_status(store: CityStore, steps: Sequence[Step]) -> CityStatus:
    """Return the city's published status, with its stale assets and the outcome of its latest refresh."""
    status = get_published_status(store, steps)
    attempt = store.read_attempt()
    status.warnings += list_unread_file_warnings(store, steps) + list_setting_warnings(store)
    try:
        state = CityState(store, steps)
        status.stale = state.find_stale_assets()
        status.state = "stale" if status.stale or not state.is_committed() else "fresh"
        if reason := describe_benchmark_staleness(store, state.settings):
            status.warnings.append(f"The benchmark tables are outdated ({reason}). Run `geoassets benchmark` again.")
    except (UserError, OSError) as error:
        status.state, status.error = "failed", format_error(error)
    if attempt and status.state == "stale":
        status.error = attempt.error
        if attempt.error:
            status.state = "failed"
            if attempt.asset:
                status.error = f"{attempt.asset}: {attempt.error}"
        else:
            status.state = "running" if store.is_locked() else "interrupted"
    return status


def list_database_warnings(data_directory: DataDirectory, schemas: Sequence[type[Table]]) -> list[str]:
    """Return a warning if the published database is corrupt or stale, and otherwise the errors of user scripts."""
    if not list_published_cities(data_directory):
        return []
    if is_snapshot_current(data_directory, schemas):
        return get_sql_errors(data_directory)
    return [f"{data_directory.database} is damaged, or older than the stored tables or sql/. Run `geoassets refresh`."]
