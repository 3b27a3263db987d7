"""Small OpenStreetMap (OSM) maps, with coordinates in metres east and north of `ORIGIN`."""

from xml.sax.saxutils import quoteattr

import numpy as np

from geoassets.common.geo import compute_metres_per_degree
from geoassets.maps.area import BoundingBox
from geoassets.maps.extract import read_map_objects

ORIGIN = np.array([11.0, 48.0])  # Longitude and latitude.
WORLD_BOX = BoundingBox(-90, -180, 90, 180)


def metres_to_lon_lat(*points):
    return (ORIGIN + np.array(points, dtype=float) / compute_metres_per_degree(ORIGIN[1])).round(7)


def format_tags(tags):
    return "".join(f"<tag k={quoteattr(key)} v={quoteattr(value)}/>" for key, value in tags.items())


def build_osm_xml(*objects, relations=()):
    """Return OSM XML for `(points, tags)` pairs. Ways precede nodes, as in Overpass output; node ids are negative.

    Ways are numbered from 1, and `relations` has `(way_ids, tags)` pairs.
    """
    nodes, ways = {}, []
    for points, tags in objects:
        tags_xml = format_tags(tags)
        node_ids = [
            nodes.setdefault(tuple(point), [-1 - len(nodes), ""])[0] for point in metres_to_lon_lat(*points).tolist()
        ]
        if len(points) == 1:
            nodes[tuple(metres_to_lon_lat(*points)[0].tolist())][1] = tags_xml
        else:
            node_refs = "".join(f'<nd ref="{node_id}"/>' for node_id in node_ids)
            ways.append(f'<way id="{len(ways) + 1}">{node_refs}{tags_xml}</way>')
    for relation_id, (way_ids, tags) in enumerate(relations, 1):
        members = "".join(f'<member type="way" ref="{way_id}" role=""/>' for way_id in way_ids)
        ways.append(f'<relation id="{relation_id}">{members}{format_tags(tags)}</relation>')
    node_elements = [
        f'<node id="{node_id}" lat="{lat}" lon="{lon}">{tags_xml}</node>'
        for (lon, lat), (node_id, tags_xml) in nodes.items()
    ]
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<osm version="0.6">{"".join(ways + node_elements)}</osm>\n'


def make_way(*points, **tags):
    """Return `(points, tags)`, by default a residential street. A single point becomes a node."""
    return points, tags or {"highway": "residential"}


def make_square_way(x, y, half_width, **tags):
    return make_way(
        *((x + half_width * i, y + half_width * j) for i, j in ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))), **tags
    )


def build_map_objects(directory, *objects, box=WORLD_BOX, relations=()):
    (directory / "map.osm").write_text(build_osm_xml(*objects, relations=relations))
    return read_map_objects({"map.osm": directory / "map.osm"}, box)


def read_real_map(shared, name):
    return read_map_objects({name: shared / f"maps/{name}.osm.pbf"}, WORLD_BOX)
