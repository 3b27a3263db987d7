"""The `status` command."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from geoassets.cli.terminal import CitiesArgument, DataDirectoryOption, JsonOption, print_message
from geoassets.storage.data_directory import DataDirectory

if TYPE_CHECKING:
    from geoassets.pipeline.status import CityStatus

_SUMMARY_TABLE_NAMES = ("photos", "pois", "visits", "trajectories", "rejected_rows")
_STATES_BY_SEVERITY = ("failed", "interrupted", "stale", "running", "fresh")


def status(cities: CitiesArgument = None, data: DataDirectoryOption = None, as_json: JsonOption = False) -> None:
    """Show what needs attention, and each city's status. For one city, also show why any table is empty."""
    from geoassets.assets.graph import SCHEMAS, STEPS
    from geoassets.pipeline.status import get_city_status, list_database_warnings
    from geoassets.storage.store import CityStore

    data_directory = DataDirectory.from_path(data)
    statuses = {
        city: get_city_status(CityStore(data_directory, city), STEPS) for city in data_directory.select_cities(cities)
    }
    if as_json:
        print(json.dumps({city: _serialize_status(city_status) for city, city_status in statuses.items()}))
        return
    statuses_by_severity = sorted(statuses.items(), key=lambda entry: _STATES_BY_SEVERITY.index(entry[1].state))
    messages = [
        (f"{city}: {text}", style)
        for city, city_status in statuses_by_severity
        for text, style in _describe_problems(city_status)
    ]
    messages += [(text, "yellow") for text in list_database_warnings(data_directory, SCHEMAS)]
    messages += [
        (f"{city}: {text}", "yellow") for city, city_status in statuses_by_severity for text in city_status.warnings
    ]
    for text, style in messages or [("Nothing needs attention.", "green")]:
        print_message(text, style)
    print_message()
    for city, city_status in statuses.items():
        publication_text = (
            f"published: {format_row_counts(city_status.rows)}" if city_status.rows else "not published yet"
        )
        print_message(f"{city}: {city_status.state}; {publication_text}")
        for detail in city_status.details:
            print_message(f"  {detail}", "dim")
        if cities or len(statuses) == 1:
            for missing_input, empty_tables in city_status.would_fill.items():
                print_message(f"  empty without {missing_input}: {', '.join(empty_tables)}", "dim")
    if not cities and len(statuses) > 1 and any(city_status.would_fill for city_status in statuses.values()):
        print_message("Some tables are empty. `geoassets status CITY` says which input would fill them.", "dim")


def _serialize_status(city_status: "CityStatus") -> dict[str, object]:
    return asdict(city_status) | {"stale": {asset: str(staleness) for asset, staleness in city_status.stale.items()}}


def format_row_counts(row_counts: dict[str, int]) -> str:
    """Return a one-line summary of `row_counts`, keyed by table name, for `_SUMMARY_TABLE_NAMES`."""
    return (
        ", ".join(f"{row_counts[name]:,} {name}" for name in _SUMMARY_TABLE_NAMES if row_counts.get(name)) or "no rows"
    )


def _describe_problems(city_status: "CityStatus") -> Iterator[tuple[str, str]]:
    """Yield a message and its Rich style if the city is failed, stale or interrupted."""
    if city_status.error:
        yield f"failed. {city_status.error}", "red"
    elif city_status.state in ("stale", "interrupted"):
        from geoassets.pipeline.staleness import StaleCause

        assets_by_reason: dict[str, list[str]] = {}
        downstream_assets = []
        for asset, staleness in city_status.stale.items():
            if staleness.cause is StaleCause.UPSTREAM_STALE:
                downstream_assets.append(asset)
            else:
                assets_by_reason.setdefault(str(staleness), []).append(asset)
        causes = "; ".join(
            (", ".join(assets) if len(assets) <= 4 else f"{len(assets)} assets") + f" ({reason})"
            for reason, assets in (*assets_by_reason.items(), ("downstream of those", downstream_assets))
            if assets
        )
        yield (
            f"{city_status.state}. Run `geoassets refresh`. Cause: {causes or 'its last refresh did not finish'}.",
            "yellow",
        )
