"""Serialisation of GeoJSON files that conform to RFC 7946."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import shapely
from numpy.typing import ArrayLike

from geoassets.common.antimeridian import cut_at_antimeridian
from geoassets.common.control_characters import escape_json_controls, replace_invalid_code_points


def format_feature_collection(
    geometries: ArrayLike, properties: Iterable[Mapping[str, Any]], credit: str | None, indent: int | None = None
) -> str:
    """Return a feature for each of `geometries` and `properties`, with `credit` as the member `attribution`.

    Geometries are cut at the antimeridian, and exterior rings are counterclockwise. `indent` goes to `json.dumps`.
    """
    features = [
        {"type": "Feature", "geometry": geometry.__geo_interface__ if geometry else None, "properties": values}
        for geometry, values in zip(shapely.orient_polygons(cut_at_antimeridian(geometries)), properties, strict=True)
    ]
    attribution = {"attribution": credit} if credit else {}
    collection = {"type": "FeatureCollection", **attribution, "features": features}
    json_text = json.dumps(collection, default=_to_json_value, ensure_ascii=False, indent=indent)
    return escape_json_controls(replace_invalid_code_points(json_text))


def _to_json_value(value: Any) -> object:
    """Return a numpy array or scalar as Python values, and a time in ISO 8601."""
    return value.tolist() if hasattr(value, "tolist") else value.isoformat()
