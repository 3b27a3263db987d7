"""Steps that read the input files in the city directory."""

from dataclasses import replace

import polars as pl

from geoassets.assets.pois import PoiIds, PoiPositions
from geoassets.common.output import StepOutput, UpstreamRejects
from geoassets.common.workspace import Workspace
from geoassets.config.city import CityNameSettings, TimezoneSettings
from geoassets.config.inputs import (
    ExcludedUserFileSettings,
    GeocoderSettings,
    NewPoiFileSettings,
    PhotoFileSettings,
    PlaceEditFileSettings,
    PoiFileSettings,
    TravelTimeFileSettings,
    VisitFileSettings,
    WeatherSettings,
)
from geoassets.config.pictures import PictureSelectionSettings
from geoassets.inputs.file_groups import (
    ALL_PICTURE_FILES,
    FILES_READ_CHECK_NAME,
    PLACE_PICTURE_FILES,
    build_input_file_group,
)
from geoassets.pipeline.step import step
from geoassets.schemas.pictures import NewPoiPictures, Pictures
from geoassets.schemas.sources import (
    CheckIns,
    ExcludedUsers,
    ListedPois,
    NewPois,
    Photos,
    PlaceEdits,
    RejectedRows,
    TravelTimes,
    UnusedEdits,
    Weather,
)


@step(ExcludedUsers, files=build_input_file_group("excluded_users"))
def excluded_users(city: Workspace, settings: ExcludedUserFileSettings) -> StepOutput:
    """Return the users whose data must be excluded."""
    from geoassets.inputs.tables.excluded_users import read_excluded_users

    return read_excluded_users(city.input_directory, city.file_hashes, settings)


@step(Photos, files=build_input_file_group("photos"), required_input="a photos file")
def photos(
    city: Workspace, excluded_users: pl.DataFrame, settings: PhotoFileSettings, timezone: TimezoneSettings
) -> StepOutput:
    """Return the photo records, without those of `excluded_users`."""
    from geoassets.inputs.tables.excluded_users import ExcludedUserFilter
    from geoassets.inputs.tables.photos import read_photos

    return read_photos(
        city.input_directory, city.file_hashes, settings, timezone.name, ExcludedUserFilter.from_table(excluded_users)
    )


@step(ListedPois, files=build_input_file_group("pois"), required_input="a pois file")
def listed_pois(
    city: Workspace, settings: PoiFileSettings, geocoder: GeocoderSettings, name: CityNameSettings
) -> StepOutput:
    """Return the places of the `pois` input, geocoded if a geocoder is configured."""
    from geoassets.inputs.tables.geocoder import build_cached_geocoder
    from geoassets.inputs.tables.layouts import POIS_LAYOUT
    from geoassets.inputs.tables.places import read_places

    cached_geocoder = build_cached_geocoder(geocoder, name.text or city.input_directory.name, city.cache_directory)
    return read_places(city.input_directory, city.file_hashes, POIS_LAYOUT, settings, cached_geocoder)


@step(CheckIns, files=build_input_file_group("visits"), required_input="a visits file")
def check_ins(
    city: Workspace,
    listed_pois: pl.DataFrame,
    excluded_users: pl.DataFrame,
    settings: VisitFileSettings,
    timezone: TimezoneSettings,
) -> StepOutput:
    """Return the rows of the `visits` input, without those of `excluded_users`."""
    from geoassets.inputs.tables.check_ins import read_check_ins
    from geoassets.inputs.tables.excluded_users import ExcludedUserFilter

    user_filter = ExcludedUserFilter.from_table(excluded_users)
    return read_check_ins(city.input_directory, city.file_hashes, listed_pois, settings, timezone.name, user_filter)


@step(NewPois, files=build_input_file_group("new_pois"), required_input="a new_pois file")
def new_pois(
    city: Workspace,
    pois: PoiIds,
    place_edits: pl.DataFrame,
    settings: NewPoiFileSettings,
    geocoder: GeocoderSettings,
    name: CityNameSettings,
) -> StepOutput:
    """Return the places of the `new_pois` input, with `place_edits` applied."""
    from geoassets.inputs.tables.geocoder import build_cached_geocoder
    from geoassets.inputs.tables.layouts import NEW_POIS_LAYOUT
    from geoassets.inputs.tables.places import read_places
    from geoassets.mining.edits import apply_edits, list_all_poi_ids
    from geoassets.privacy.places import add_withheld_reasons

    cached_geocoder = build_cached_geocoder(geocoder, name.text or city.input_directory.name, city.cache_directory)
    output = read_places(
        city.input_directory,
        city.file_hashes,
        NEW_POIS_LAYOUT,
        settings,
        cached_geocoder,
        existing_ids=list_all_poi_ids(pois),
    )
    return replace(output, table=add_withheld_reasons(apply_edits(output.table, place_edits)))


@step(PlaceEdits, files=build_input_file_group("place_edits"), required_input="a place_edits file")
def place_edits(city: Workspace, settings: PlaceEditFileSettings) -> StepOutput:
    """Return the rows of the `place_edits` input."""
    from geoassets.inputs.tables.place_edits import read_place_edits

    return read_place_edits(city.input_directory, city.file_hashes, settings)


@step(TravelTimes, files=build_input_file_group("travel_times"), required_input="a travel_times file")
def travel_times(city: Workspace, pois: PoiIds, new_pois: pl.DataFrame, settings: TravelTimeFileSettings) -> StepOutput:
    """Return the user-supplied travel times between places."""
    from geoassets.inputs.tables.travel_times import read_travel_times
    from geoassets.mining.edits import list_all_poi_ids

    return read_travel_times(
        city.input_directory, city.file_hashes, settings, [*list_all_poi_ids(pois), *new_pois["poi_id"]]
    )


@step(
    Weather,
    files=build_input_file_group("weather"),
    required_input='a weather file, or weather = "open-meteo" in city.toml',
)
def weather(
    city: Workspace, pois: PoiPositions, visits: pl.DataFrame, settings: WeatherSettings, timezone: TimezoneSettings
) -> StepOutput:
    """Return the weather records, from the input files or from Open-Meteo."""
    from geoassets.inputs.parsing.timezones import build_timezone_resolver
    from geoassets.inputs.tables.weather import read_weather

    resolve_timezone = build_timezone_resolver(timezone.name, pois)
    if settings.source == "open-meteo":
        from geoassets.inputs.tables.fetched_weather import fetch_weather

        return fetch_weather(visits, pois, settings.url, resolve_timezone, city.cache_directory)
    return read_weather(city.input_directory, city.file_hashes, settings, resolve_timezone)


@step(Pictures, files=ALL_PICTURE_FILES, required_input="pictures of known places")
def pictures(
    city: Workspace, pois: PoiIds, photos: pl.LazyFrame, photo_pois: pl.LazyFrame, settings: PictureSelectionSettings
) -> StepOutput:
    """Return the pictures selected for each place in `pois`."""
    from geoassets.pictures.selection import select_pictures

    return select_pictures(city, pois, settings, photos, photo_pois)


@step(NewPoiPictures, files=PLACE_PICTURE_FILES, required_input="pictures of new places")
def new_poi_pictures(
    city: Workspace, pois: PoiIds, new_pois: pl.DataFrame, settings: PictureSelectionSettings
) -> StepOutput:
    """Return the pictures selected for each place in `new_pois`."""
    from geoassets.pictures.selection import select_new_place_pictures

    return select_new_place_pictures(city, pois, new_pois, settings)


@step(UnusedEdits, checks={"edits_apply": "Each edit's place exists."})
def unused_edits(place_edits: pl.DataFrame, pois: PoiIds, new_pois: pl.DataFrame) -> StepOutput:
    """Return the `place_edits` that could not be applied."""
    from geoassets.mining.edits import find_unused_edits

    return find_unused_edits(place_edits, pois, new_pois)


@step(RejectedRows, checks={FILES_READ_CHECK_NAME: "Each file that is named like an input was read."})
def rejected_rows(
    photos: UpstreamRejects,
    listed_pois: UpstreamRejects,
    check_ins: UpstreamRejects,
    new_pois: UpstreamRejects,
    weather: UpstreamRejects,
    pictures: UpstreamRejects,
    new_poi_pictures: UpstreamRejects,
    travel_times: UpstreamRejects,
    place_edits: UpstreamRejects,
    unused_edits: pl.DataFrame,
    pois: PoiIds,
) -> StepOutput:
    """Return the rejected files, rows and values of all inputs in one table."""
    from geoassets.inputs.tables.places import format_no_position_reason
    from geoassets.inputs.tables.rejection_summary import (
        add_scope_to_reasons,
        describe_dropped_values,
        describe_rejected_files,
    )
    from geoassets.mining.edits import list_all_poi_ids

    obsolete_reasons = pl.DataFrame({"poi_id": list_all_poi_ids(pois)}, {"poi_id": pl.String}).select(
        reason=format_no_position_reason()
    )
    listed_pois = listed_pois.join(obsolete_reasons, on="reason", how="anti", maintain_order="left")
    rejects_by_input = {
        "photos": photos,
        "pois": listed_pois,
        "visits": check_ins,
        "new_pois": new_pois,
        "weather": weather,
    }
    rejects_by_input |= {"pictures": pl.concat([pictures, new_poi_pictures]), "travel_times": travel_times}
    rejects_by_input["place_edits"] = pl.concat([place_edits, unused_edits])
    table = pl.concat(rejects.with_columns(input=pl.lit(name)) for name, rejects in rejects_by_input.items())
    warnings = {FILES_READ_CHECK_NAME: describe_rejected_files(table)}
    return StepOutput(add_scope_to_reasons(table), warnings=warnings, notes=describe_dropped_values(table))
