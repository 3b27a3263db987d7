"""Read places from GeoJSON, GeoPackage, Shapefile, GeoParquet, GPX and KML files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from geoassets.common.errors import UserError
from geoassets.common.files import read_json
from geoassets.config.inputs import FileSettings
from geoassets.inputs.formats.header import EmptyFileError, HeaderDetector
from geoassets.inputs.formats.nested_records import flatten_record
from geoassets.inputs.formats.reader import (
    concatenate_batches,
    normalize_cells,
    select_input_columns,
)
from geoassets.inputs.formats.typed_tables import convert_to_text_batch
from geoassets.inputs.parsing.columns import InputLayout
from geoassets.inputs.parsing.positions import POSITION_COLUMNS
from geoassets.inputs.parsing.rows import FileRows

GEO_SIDECAR_SUFFIXES = (".shx", ".dbf", ".prj", ".cpg", ".sbn", ".sbx", ".shp.xml", ".qmd", ".qix", "-wal", "-shm")
"""The suffixes of the auxiliary files of a Shapefile or GeoPackage."""
_GEO_SUFFIXES = (".geojson", ".geojsonl", ".geojsonseq", ".gpkg", ".shp", ".geoparquet", ".gpx", ".kml", ".kmz")
_KML_RENDERING_FIELDS = ["tessellate", "extrude", "visibility", "altitudeMode", "drawOrder", "icon"]


def is_geo_file(path: Path) -> bool:
    """Return whether `path` is a vector geodata file, by its suffix or, for JSON and Parquet, its content."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix == ".json":
            return bool(
                re.search(rb'"FeatureCollection"|^\s*\{\s*"features"\s*:\s*\[\s*\{\s*"geometry"', file.read(4096))
            )
        if suffix == ".parquet":
            file.seek(max(0, path.stat().st_size - 65_536))
            return b'"primary_column"' in file.read()
    return suffix in _GEO_SUFFIXES


def read_geo_features(
    path: Path, file_name: str, layer: str | None = None, encoding: str | None = None, section: str = "pois"
) -> Any:
    """Return the features of `path` as a GeoDataFrame in WGS 84 degrees. A file with several layers needs `layer`."""
    import geopandas
    import pandas as pd

    try:
        if path.suffix.lower().endswith("parquet"):
            features = geopandas.read_parquet(path)
        elif path.suffix.lower() == ".gpx":
            features = _drop_empty_fields(geopandas.read_file(path, layer=layer or "waypoints"))
        elif path.suffix.lower() in (".kml", ".kmz"):  # Each folder is a layer.
            layers = [layer] if layer else geopandas.list_layers(path)["name"]
            features = pd.concat([geopandas.read_file(path, layer=name) for name in layers], ignore_index=True)
            features = _drop_empty_fields(features.drop(columns=_KML_RENDERING_FIELDS, errors="ignore"))
        else:
            layers = geopandas.list_layers(path).dropna()["name"].tolist()
            if len(layers) > 1 and layer not in layers:
                raise UserError(
                    f"{file_name} has several layers: {', '.join(layers)}. "
                    f'Keep one, or choose it in city.toml: sheet = "{layers[0]}" under [{section}].'
                )
            features = geopandas.read_file(path, layer=layer or layers[0], encoding=encoding)
    except UserError:
        raise
    except (RuntimeError, ValueError, IndexError) as error:
        raise UserError(f"{file_name} cannot be read as a geo file ({str(error)[:200]}). Export it again.") from None
    features = features.to_crs(4326) if features.crs else features
    if np.nanmax(np.abs(features.total_bounds), initial=0) > 180:
        raise UserError(f"{file_name} has no CRS, and its coordinates are not degrees. Export it with its CRS.")
    return features


def _drop_empty_fields(features: Any) -> Any:
    """Return `features` without the empty fields that GDAL adds to every GPX or KML file."""
    return features[[name for name, values in features.items() if name == "geometry" or values.notna().any()]]


def read_geo_file(city_directory: Path, file_name: str, layout: InputLayout, settings: FileSettings) -> FileRows:
    """Return the features as rows, with the geometry as WKT in `outline` and the feature number in `line`."""
    features = read_geo_features(
        city_directory / file_name, file_name, settings.sheet, settings.encoding, layout.section
    )
    if features.empty:
        problem = "has no waypoints" if file_name.lower().endswith(".gpx") else "has no features"
        raise EmptyFileError(file_name, problem, "Add places or remove the file.")
    geometries = features.geometry.force_2d()
    properties = features.drop(columns=features.geometry.name)
    # GDAL keeps a feature's top-level id as a column only if it is text.
    if (
        file_name.lower().endswith("json")
        and "id" not in properties
        and len(ids := _read_feature_ids(city_directory / file_name)) == len(features)
        and all(ids)
    ):
        properties = properties.assign(id=ids)
    columns = [series for name, values in properties.items() for series in _convert_property(str(name), values)]
    outlines = pl.Series("outline", _to_python_values(geometries.to_wkt(rounding_precision=7)), dtype=pl.String)
    table = pl.DataFrame({series.name: series for series in (*columns, outlines)})
    text_batch = convert_to_text_batch(table.lazy(), HeaderDetector(file_name, layout, settings))
    # The geometry takes precedence over any coordinates among the properties.
    column_indices = {
        column: indices
        for column, indices in text_batch.header.column_indices.items()
        if column not in POSITION_COLUMNS
    }
    text_batch = replace(text_batch, header=replace(text_batch.header, column_indices=column_indices))
    return concatenate_batches([normalize_cells(select_input_columns(text_batch, layout))], layout)


def _convert_property(name: str, values: Any) -> list[pl.Series]:
    """Return the pandas series `values` as one column, or as a column per field if it holds nested records."""
    cells = _to_python_values(values)
    if not any(isinstance(cell, dict | list) for cell in cells):
        return [pl.Series(name, cells, strict=False)]
    records = [flatten_record({} if cell is None else {name: cell}) or {} for cell in cells]
    keys = dict.fromkeys(key for record in records for key in record)
    return [pl.Series(key, [record.get(key) for record in records], dtype=pl.String) for key in keys]


def _read_feature_ids(path: Path) -> list[str]:
    features = (read_json(path) or {}).get("features", [])
    return ["" if feature.get("id") is None else str(feature["id"]) for feature in features]


def _to_python_values(values: Any) -> list[object]:
    cells = values.astype(object).where(values.notna(), None)
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]


def fill_positions_from_outlines(rows: FileRows) -> None:
    """Fill null positions with the centroid of `outline`, and set the outlines without an area to null.

    An outline is cut at the antimeridian. If the centroid lies outside it, a point on its surface is used.
    """
    import shapely

    from geoassets.common.antimeridian import cut_at_antimeridian

    geometries = shapely.from_wkt(rows.frame["outline"].to_numpy(), on_invalid="ignore")
    coordinates, geometry_indices = shapely.get_coordinates(geometries, return_index=True)
    geometries[geometry_indices[~np.isfinite(coordinates).all(axis=1)]] = None
    geometries = shapely.make_valid(cut_at_antimeridian(geometries))
    geometries[shapely.is_empty(geometries)] = None
    centres = shapely.centroid(geometries)
    has_area = shapely.area(geometries) > 0
    centres = np.where(has_area & ~shapely.contains(geometries, centres), shapely.point_on_surface(geometries), centres)
    rows.set_columns(
        lat=pl.col("lat").fill_null(pl.Series(shapely.get_y(centres), nan_to_null=True)),
        lon=pl.col("lon").fill_null(pl.Series(shapely.get_x(centres), nan_to_null=True)),
        outline=pl.Series(shapely.to_wkt(geometries, 7).tolist(), dtype=pl.String).set(pl.Series(~has_area), None),
    )
