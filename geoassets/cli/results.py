"""The commands `recommend` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import geoassets
from geoassets.cli.options import add_dataclass_options
from geoassets.cli.terminal import CityArgument, DataDirectoryOption, JsonOption, print_message, print_table
from geoassets.common.control_characters import escape_json_controls
from geoassets.common.errors import UserError, capture_no_effect_warnings
from geoassets.options.recommendation import RecommendationOptions
from geoassets.storage.data_directory import DataDirectory

if TYPE_CHECKING:
    import polars as pl


@add_dataclass_options(RecommendationOptions)
def recommend(
    city: CityArgument, data: DataDirectoryOption = None, as_json: JsonOption = False, **options: Any
) -> None:
    """Recommend places for a known or new user, with explanations."""
    opened_city = geoassets.open(data).city(city)
    with capture_no_effect_warnings() as warning_messages:
        places = opened_city.recommend(**options)
    for message in warning_messages:
        print_message(message, "yellow", stderr=True)
    if as_json:
        print(escape_json_controls(places.write_json()))
    elif places.is_empty():
        print_message("No unvisited place matches the options" + (" and is open then." if options["at"] else "."))
    else:
        print_recommendations(places)
        if credit := opened_city.credit(places["poi_id"].to_list()):
            print_message(credit)


def print_recommendations(places: "pl.DataFrame", title: str | None = None) -> None:
    """Print the result of `City.recommend` as a table under `title`, without the columns that are all null."""
    columns: dict[str, list] = {
        "rank": list(places["rank"]),
        "id": list(places["poi_id"]),
        "place": [f"{name} (new)" if is_new else name for name, is_new in places.select("name", "is_new").iter_rows()],
        "category": list(places["category"]),
        "km": list(places["distance_km"].round(1)),
        "score": [float(f"{score:.2g}") if abs(score) < 0.01 else round(score, 3) for score in places["score"]],
        "because of": [names or None for names in places["because"].to_list()],
        "note": list(places["note"]),
    }
    visible_columns = {name: values for name, values in columns.items() if any(value is not None for value in values)}
    print_table(list(visible_columns), zip(*visible_columns.values(), strict=True), title)


def report(
    city: CityArgument,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The output file. Default: reports/CITY.html in the data folder.")
    ] = None,
    data: DataDirectoryOption = None,
) -> None:
    """Write a self-contained HTML report of maps and charts, which works offline."""
    from geoassets.common.files import write_text_atomically
    from geoassets.pipeline.status import list_setting_warnings
    from geoassets.report.page import render_page
    from geoassets.storage.published import PublishedCity, read_published_with_retry
    from geoassets.storage.store import CityStore

    data_directory = DataDirectory.from_path(data)
    published = PublishedCity(CityStore(data_directory, city))
    output_path = out or data_directory.root / "reports" / f"{city}.html"
    if output_path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must end in .html, got {output_path}.")
    write_text_atomically(output_path, read_published_with_retry(published, render_page))
    for warning in list_setting_warnings(published.store):
        print_message(warning, "yellow", stderr=True)
    print_message(f"Wrote {output_path}")
