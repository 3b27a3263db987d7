"""Steps that derive tables from the city's OpenStreetMap extract."""

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.common.workspace import Workspace
from geoassets.config.maps import MapSourceSettings
from geoassets.inputs.file_groups import MAP_FILES
from geoassets.pipeline.step import step
from geoassets.schemas.maps import MapAreas, MapLayers, MapObjects, Sights, Streets

NEEDS_MAP = 'a map.osm.pbf file, or map = "overpass" in city.toml'


@step(MapAreas, files=MAP_FILES, required_input=NEEDS_MAP)
def map_areas(
    city: Workspace,
    photos: pl.LazyFrame,
    listed_pois: pl.DataFrame,
    check_ins: pl.DataFrame,
    settings: MapSourceSettings,
) -> pl.DataFrame:
    """Return the bounding box of the city's data, or no rows if the city has no map source."""
    from geoassets.maps.area import compute_map_area

    has_map = city.file_hashes or settings.source == "overpass"
    return compute_map_area(listed_pois, check_ins, photos) if has_map else MapAreas.create_empty_frame()


@step(
    MapObjects,
    files=MAP_FILES,
    required_input=NEEDS_MAP,
    checks={"map_covers": "The map contains objects near the city's places."},
)
def map_objects(city: Workspace, map_areas: pl.DataFrame, settings: MapSourceSettings) -> StepOutput:
    """Return the OpenStreetMap objects within `map_areas`."""
    if map_areas.is_empty():
        return StepOutput(MapObjects.create_empty_frame(), warnings={"map_covers": None})
    from geoassets.maps.source import read_map

    return read_map(city, map_areas, settings)


@step(Streets, required_input="a map with streets and paths")
def streets(map_objects: pl.DataFrame) -> StepOutput:
    """Return the walking network."""
    if map_objects.is_empty():
        return StepOutput(Streets.create_empty_frame())
    from geoassets.streets.network import build_walking_network

    return build_walking_network(map_objects)


@step(Sights, required_input="a map with named things")
def sights(map_objects: pl.DataFrame) -> pl.DataFrame:
    """Return the named sights among `map_objects`."""
    if map_objects.is_empty():
        return Sights.create_empty_frame()
    from geoassets.maps.sights import extract_sights

    return extract_sights(map_objects)


@step(MapLayers, required_input=NEEDS_MAP)
def map_layers(map_objects: pl.DataFrame, map_areas: pl.DataFrame) -> pl.DataFrame:
    """Return the layers of the base map."""
    if map_objects.is_empty():
        return MapLayers.create_empty_frame()
    from geoassets.maps.area import BoundingBox
    from geoassets.maps.layers import build_base_map

    return build_base_map(map_objects, BoundingBox(*map_areas.row(0)))
