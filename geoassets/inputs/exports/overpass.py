"""Describe the JSON of the Overpass API, and assemble the geometries of its ways and relations."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from geoassets.common.errors import InputFileError
from geoassets.inputs.exports.export_format import PLACE_INPUTS, ExportFormat

if TYPE_CHECKING:
    import shapely

type _Element = dict[str, Any]
type _ElementIndex = Mapping[tuple[str, int], _Element]
"""The elements by type and id."""

_CATEGORY_KEYS = ("tourism", "historic", "leisure", "amenity", "shop")
_LINEAR_KEYS = {"highway", "barrier", "railway", "route"}
"""A closed way with one of these keys is a ring and not an area, unless it has area=yes."""

OVERPASS_FORMATS = {
    "Overpass": ExportFormat(
        PLACE_INPUTS,
        {
            "columns": {
                "name": "tags.name",
                "lat": ["lat", "center.lat"],
                "lon": ["lon", "center.lon"],
                "category": [f"tags.{key}" for key in _CATEGORY_KEYS],
                "opening_hours": "tags.opening_hours",
            }
        },
        "type id tagsname",
    ),
}


def convert_overpass_to_records(file_name: str, response: Any) -> list[_Element] | None:
    """Return a record per place in a JSON `response`, with WKT in `outline`; None if it is not Overpass's.

    An element without tags is not a place, nor is an unnamed part of another element. Raise `InputFileError` if the
    query was aborted, which leaves the response incomplete.
    """
    if not isinstance(response, dict) or not isinstance(elements := response.get("elements"), list):
        return None
    if not all(isinstance(element, dict) and {"type", "id"} <= element.keys() for element in elements):
        return None
    if "runtime error" in (remark := str(response.get("remark"))):
        raise InputFileError(file_name, f"is an incomplete Overpass answer ({remark[:100]})", "Run the query again.")
    # After `out body; >; out skel;` an element can occur twice, once without its tags.
    index: dict[tuple[str, int], _Element] = {}
    for element in elements:
        index.setdefault((element["type"], element["id"]), {}).update(element)
    part_keys = {key for element in index.values() for key in _list_part_keys(element)}
    places = [
        element
        for key, element in index.items()
        if element["type"] != "count" and (tags := element.get("tags")) and ("name" in tags or key not in part_keys)
    ]
    id_counts = Counter(place["id"] for place in places)
    try:
        return [_build_record(place, index, is_id_shared=id_counts[place["id"]] > 1) for place in places]
    except (KeyError, TypeError, ValueError) as error:
        raise InputFileError(file_name, f"has a malformed Overpass element ({error!r})", "Save it again.") from None


def _list_part_keys(element: _Element) -> Iterator[tuple[str, int]]:
    yield from (("node", node_id) for node_id in element.get("nodes", ()))
    yield from ((member.get("type"), member.get("ref")) for member in element.get("members", ()))


def _build_record(place: _Element, index: _ElementIndex, is_id_shared: bool) -> _Element:
    """Return `place` with an outline in place of its parts. Ids are unique only within a type."""
    record = {key: value for key, value in place.items() if key not in ("nodes", "members", "geometry", "bounds")}
    record["tags"] = dict.fromkeys(("name", _CATEGORY_KEYS[0])) | place["tags"]
    if is_id_shared:
        record["id"] = f"{place['type']}/{place['id']}"
    if place["type"] != "node":
        record["outline"] = _build_geometry(place, index).wkt
    return record


def _build_geometry(element: _Element, index: _ElementIndex) -> "shapely.Geometry":
    """Return the area of a way or relation. If it has none, or parts are missing, return the known points."""
    import shapely

    tags = element["tags"]
    if element["type"] == "way":
        parts = [element]
    else:
        parts = [index.get((member["type"], member["ref"]), {}) | member for member in element.get("members", ())]
    coordinate_lists = [_list_coordinates(part, index) for part in parts]
    is_ring = tags.get("area") == "no" or (bool(_LINEAR_KEYS & tags.keys()) and tags.get("area") != "yes")
    if tags.get("type") in ("multipolygon", "boundary") or not is_ring:
        lines = [shapely.LineString(line) for line in coordinate_lists if len(line) > 1 and None not in line]
        if not (area := shapely.build_area(shapely.GeometryCollection(lines))).is_empty:
            return area
    points = [point for line in coordinate_lists for point in line if point]
    if not points and (bounds := element.get("bounds")):
        points = [(bounds["minlon"], bounds["minlat"]), (bounds["maxlon"], bounds["maxlat"])]
    return shapely.MultiPoint(points)


def _list_coordinates(element: _Element, index: _ElementIndex) -> list[tuple[float, float] | None]:
    """Return the `(lon, lat)` of a node, or of each node of a way; None for a node that the response lacks."""
    nodes = element.get("geometry") or [index.get(("node", node_id)) for node_id in element.get("nodes", ())]
    return [(node["lon"], node["lat"]) if node and "lat" in node else None for node in nodes or [element]]
