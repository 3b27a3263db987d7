"""Load a city's map from its files or from Overpass."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from geoassets.clients.overpass import OverpassUnavailableError
from geoassets.common.output import StepOutput
from geoassets.common.workspace import Workspace
from geoassets.config.maps import MapSourceSettings
from geoassets.maps.area import BoundingBox
from geoassets.maps.extract import read_map_objects
from geoassets.maps.overpass import fetch_extract
from geoassets.schemas.maps import MapObjects


def read_map(city: Workspace, map_areas: pl.DataFrame, settings: MapSourceSettings) -> StepOutput:
    """Return the `map_objects` table. Overpass is queried only if the city's directory has no extract."""
    box = BoundingBox(*map_areas.row(0))
    if city.file_hashes:
        return _read_extracts({name: city.input_directory / name for name in city.file_hashes}, box)
    try:
        extract = fetch_extract(box, settings.url, city.cache_directory)
    except OverpassUnavailableError as error:
        return StepOutput(MapObjects.create_empty_frame(), retry_reason=f"{error}, so the city has no map yet.")
    return replace(
        _read_extracts({"The extract from Overpass": extract.path}, box),
        expires_at=extract.expires_at,
        retry_reason=extract.outage and f"{extract.outage}, so the city keeps its earlier map.",
    )


def _read_extracts(paths_by_name: Mapping[str, Path], box: BoundingBox) -> StepOutput:
    objects = read_map_objects(paths_by_name, box)
    warning = f"{', '.join(paths_by_name)} has no data around the city's places. Check that it covers this city."
    return StepOutput(objects, warnings={"map_covers": None if objects.height else warning})
