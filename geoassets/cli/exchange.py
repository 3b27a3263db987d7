"""The commands that import and export data."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoassets.cli.terminal import (
    CitiesArgument,
    CityArgument,
    DataDirectoryOption,
    IncludeWithheldOption,
    create_progress_display,
    print_message,
    print_table,
)
from geoassets.common.errors import UserError, format_suggestions
from geoassets.storage.data_directory import DataDirectory

if TYPE_CHECKING:
    from geoassets.exchange.areas import Area
    from geoassets.inputs.tables.excluded_users import ExcludedUserFilter


def datasets(
    names: Annotated[
        list[str] | None, typer.Argument(help="Cities to install, or a whole data set: chen or otaki.")
    ] = None,
    mirror: Annotated[str | None, typer.Option(help="A directory or URL with copies of the files.")] = None,
    data: DataDirectoryOption = None,
) -> None:
    """List the public benchmark cities, or install some from their authors' repositories."""
    from geoassets.exchange.datasets import install_city, load_public_cities

    public_cities = load_public_cities()
    data_directory = DataDirectory.from_path(data)
    if not names:
        rows = [
            (
                city.name,
                city.source,
                city.holds,
                f"{city.repository}@{city.commit[:7]}",
                "yes" if (data_directory.cities_directory / city.name).exists() else "",
            )
            for city in public_cities.values()
        ]
        print_table(["city", "set", "holds", "from", "present"], rows)
        print_message("Install some by name or by set: geoassets datasets chen")
        return
    valid_names = {*public_cities, *(city.source for city in public_cities.values())}
    if unknown_names := set(names) - valid_names:
        name = min(unknown_names)
        raise UserError(
            f"Unknown public data set {name!r}.{format_suggestions(name, valid_names)} `geoassets datasets` lists them."
        )
    selected_cities = [city for city in public_cities.values() if {city.name, city.source} & set(names)]
    for city in selected_cities:
        was_installed = install_city(city, data_directory.cities_directory, mirror)
        print_message(f"{city.name}: {'installed' if was_installed else 'already installed'}")
    print_message("Their authors ask you to cite:", "bold")
    for citation in dict.fromkeys(citation for city in selected_cities for citation in city.citations):
        print_message(f"  {citation}")


def extract(
    dumps: Annotated[list[Path], typer.Argument(help="YFCC100M files, or any photo tables; plain or compressed.")],
    box: Annotated[list[str] | None, typer.Option(help="CITY=WEST,SOUTH,EAST,NORTH. Repeatable.")] = None,
    boundary: Annotated[list[str] | None, typer.Option(help="CITY=FILE, a geo file of polygons. Repeatable.")] = None,
    city: Annotated[
        list[str] | None, typer.Option(help="A city to extract by the extent of its pois file. Repeatable.")
    ] = None,
    data: DataDirectoryOption = None,
) -> None:
    """Extract cities from global dumps in one pass. Default: each city that has places but no photos or visits."""
    from geoassets.exchange.areas import Area
    from geoassets.exchange.extract import UNPARSABLE_LINES_KEY, extract_cities

    data_directory = DataDirectory.from_path(data)
    areas = {name: Area.parse_box(text) for name, text in map(_parse_city_assignment, box or ())}
    areas |= {name: Area.from_boundary(Path(file)) for name, file in map(_parse_city_assignment, boundary or ())}
    if city or not areas:
        candidate_cities = (
            name
            for name in data_directory.select_cities(city)
            if city or not _list_input_files(data_directory, name, "photos", "visits")
        )
        areas |= {
            name: compute_places_extent(data_directory, name)
            for name in candidate_cities
            if city or _list_input_files(data_directory, name, "pois")
        }
    if not areas:
        raise UserError("No city has places but no photos. Name one with --box, --boundary or --city.")
    for name in areas:
        if existing_files := _list_input_files(data_directory, name, "photos"):
            raise UserError(
                f"{name} already has {existing_files[0]}, and input files are never overwritten. Move it first."
            )
    output_paths = {name: data_directory.cities_directory / name / "photos.csv" for name in areas}
    user_filter_by_output_path = {
        output_path: load_user_filter(data_directory, name) for name, output_path in output_paths.items()
    }
    with create_progress_display() as progress_display:
        progress_display.add_task("Reading the dump")
        photo_counts = extract_cities(
            dumps, {output_paths[name]: area for name, area in areas.items()}, user_filter_by_output_path
        )
    for name, output_path in output_paths.items():
        if photo_count := photo_counts[str(output_path)]:
            print_message(f"{name}: {photo_count:,} photos in {output_path.parent}")
        else:
            print_message(f"{name}: no photo is in its area")
    if photo_counts[UNPARSABLE_LINES_KEY]:
        print_message(
            f"{photo_counts[UNPARSABLE_LINES_KEY]:,} malformed lines of the dump were skipped.", "yellow", stderr=True
        )


def _parse_city_assignment(text: str) -> tuple[str, str]:
    """Return the city and the value of an option of the form `CITY=VALUE`."""
    name, _, value = text.partition("=")
    if not value:
        raise UserError(f"Invalid value {text!r}: expected CITY=VALUE, such as kyoto=135.6,34.9,135.9,35.1.")
    return check_city_name(name), value


def check_city_name(name: str) -> str:
    """Return `name`, or raise `UserError` if it is not a valid name for a city's directory."""
    if not name or name.startswith(".") or "/" in name:
        raise UserError(
            f"Invalid city name {name!r}: expected a directory name with no / or leading dot, such as kyoto."
        )
    return name


def _list_input_files(data_directory: DataDirectory, city: str, *stems: str) -> list[str]:
    """Return the names of the input files of `city` that match any of `stems`, such as "photos"."""
    from geoassets.inputs.file_groups import build_input_file_group
    from geoassets.storage.inputs import CityFiles

    file_names = (
        CityFiles(data_directory.cities_directory / city).stat_signatures
        if (data_directory.cities_directory / city).is_dir()
        else {}
    )
    return [name for name in file_names if any(build_input_file_group(stem).matches(name) for stem in stems)]


def load_user_filter(data_directory: DataDirectory, city: str) -> "ExcludedUserFilter":
    """Return a filter for the users in the current `excluded_users` input files of `city`. It needs no refresh."""
    from geoassets.config.inputs import ExcludedUserFileSettings
    from geoassets.config.load import load_settings
    from geoassets.inputs.tables.excluded_users import ExcludedUserFilter, read_excluded_users

    input_directory = data_directory.cities_directory / city
    file_names = _list_input_files(data_directory, city, "excluded_users")
    return ExcludedUserFilter.from_table(
        read_excluded_users(input_directory, file_names, load_settings(input_directory)[ExcludedUserFileSettings]).table
    )


def compute_places_extent(data_directory: DataDirectory, city: str) -> "Area":
    """Return the area around the places in the `pois` files of `city`."""
    from geoassets.config.inputs import PoiFileSettings
    from geoassets.config.load import load_settings
    from geoassets.exchange.areas import Area
    from geoassets.inputs.tables.layouts import POIS_LAYOUT
    from geoassets.inputs.tables.places import read_places

    input_directory = data_directory.cities_directory / city
    places = read_places(
        input_directory,
        _list_input_files(data_directory, city, "pois"),
        POIS_LAYOUT,
        load_settings(input_directory)[PoiFileSettings],
    ).table
    if places.is_empty():
        raise UserError(f"{city} has no pois file to compute its extent from. Pass --box or --boundary.")
    return Area.from_pois(places)


def pictures(city: CityArgument, data: DataDirectoryOption = None) -> None:
    """Download a few pictures per place from the photos' url column. Run it again to resume."""
    from geoassets.config.load import load_settings
    from geoassets.config.pictures import PictureSelectionSettings
    from geoassets.pictures.download import DEFERRED_OUTCOME, download_pictures
    from geoassets.storage.published import PublishedCity
    from geoassets.storage.store import CityStore

    published = PublishedCity(CityStore(DataDirectory.from_path(data), city))
    input_directory = published.store.input_directory
    with create_progress_display() as progress_display:
        task = progress_display.add_task("Downloading")

        def advance_progress() -> None:
            progress_display.update(
                task, advance=1, description=f"Tried {progress_display.tasks[0].completed + 1:.0f} URLs"
            )

        max_per_place = load_settings(input_directory)[PictureSelectionSettings].max_per_place
        photos, photo_pois = published.scan_table("photos"), published.scan_table("photo_pois")
        user_filter = load_user_filter(published.store.data_directory, city)
        outcome_counts = download_pictures(
            input_directory, photos, photo_pois, max_per_place, advance_progress, user_filter
        )
    if not outcome_counts:
        raise UserError(
            f"No photo of {city} that is at a place has a url, apart from videos and photos of excluded users. "
            "Add that column to its photos file, and refresh."
        )
    outcome_summary = ", ".join(f"{count:,} {outcome}" for outcome, count in outcome_counts.most_common())
    has_pictures = outcome_counts["downloaded"] or outcome_counts["already there"]
    print_message(f"{city}: {outcome_summary}.{' Refresh to use them.' if has_pictures else ''}")
    if outcome_counts[DEFERRED_OUTCOME]:
        print_message(
            "A server was busy or sent a long Retry-After. Run this again later to fetch the rest.",
            "yellow",
            stderr=True,
        )


def export(
    cities: CitiesArgument = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", "-f", help="lim, chen, geojson, geoparquet or geopackage. By default, all."),
    ] = None,
    splits: Annotated[bool, typer.Option("--splits", help="Write the benchmark's splits and queries.")] = False,
    keep_ids: Annotated[bool, typer.Option("--keep-ids", help="Keep the real user and photo ids.")] = False,
    include_withheld: IncludeWithheldOption = False,
    epoch_zone: Annotated[
        str, typer.Option(help="The time zone in which epoch seconds decode to local time.")
    ] = "Australia/Melbourne",
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            help="The output directory, with a subdirectory per city. Default: exports/ in the data folder.",
        ),
    ] = None,
    data: DataDirectoryOption = None,
) -> None:
    """Export cities for other tools, without withheld places and with pseudonymous user and photo ids."""
    from geoassets.config.city import validate_timezone
    from geoassets.exchange.export import EXPORT_FORMATS, ExportOptions, export_city
    from geoassets.privacy.pseudonyms import Pseudonyms
    from geoassets.storage.published import PublishedCity, read_published_with_retry
    from geoassets.storage.store import CityStore

    data_directory = DataDirectory.from_path(data)
    selected_formats = list(formats or ())
    if splits:
        selected_formats.append("splits")
    if not selected_formats:
        selected_formats = [name for name in EXPORT_FORMATS if name != "splits"]
    for city in data_directory.select_cities(cities):
        output_directory = (out or data_directory.root / "exports") / city
        published = PublishedCity(CityStore(data_directory, city))
        pseudonyms = None if keep_ids else Pseudonyms(data_directory.get_secret(), city)
        options = ExportOptions(selected_formats, pseudonyms, include_withheld, str(validate_timezone(epoch_zone)))
        write_city = partial(
            export_city, inputs=published.store.input_directory, target=output_directory, options=options
        )
        for note in read_published_with_retry(published, write_city):
            print_message(f"{city}: {note}", "yellow", stderr=True)
        print_message(f"Wrote {output_directory}")
