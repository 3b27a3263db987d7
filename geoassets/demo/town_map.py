"""The OpenStreetMap file of a synthetic town: a street grid, a river with two bridges, and the named places."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from geoassets.demo.town import PLACE_SPACING_DEGREES, Town

OPENING_HOURS_BY_CATEGORY = {"museum": "Tu-Su 10:00-17:00", "castle": "09:30-18:00"}
_OSM_TAGS_BY_CATEGORY = {
    "castle": {"historic": "castle"},
    "garden": {"leisure": "garden"},
    "museum": {"tourism": "museum"},
}
_PLACE_SPACING_BLOCKS = 4
_PLACE_OUTLINE_BLOCKS = 0.3 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1), (-1, -1)])


class _OsmBuilder:
    """A builder of OpenStreetMap XML. Positions are `(north, east)` offsets from `town.centre`, in street blocks."""

    def __init__(self, town: Town) -> None:
        self.root = ElementTree.Element("osm", version="0.6", generator="geoassets demo")
        self.centre = town.centre
        self.block_degrees = (
            PLACE_SPACING_DEGREES / _PLACE_SPACING_BLOCKS / np.array([1, np.cos(np.radians(town.centre[0]))])
        )
        self._nodes: dict[tuple[str, str], ElementTree.Element] = {}

    def add_node(self, position: np.ndarray | tuple[float, float], **tags: str) -> str:
        """Return the id of the node at `position`, adding it with `tags` if it does not exist."""
        lat, lon = (f"{degrees:.7f}" for degrees in self.centre + self.block_degrees * position)
        if (lat, lon) not in self._nodes:
            self._nodes[lat, lon] = self._add_element("node", tags, lat=lat, lon=lon)
        return self._nodes[lat, lon].attrib["id"]

    def add_way(self, positions: np.ndarray | list[tuple[float, float]], **tags: str) -> None:
        node_ids = [self.add_node(position) for position in positions]
        element = self._add_element("way", tags)
        element[:0] = [ElementTree.Element("nd", ref=node_id) for node_id in node_ids]

    def _add_element(self, element_type: str, tags: dict[str, str], **attributes: str) -> ElementTree.Element:
        element = ElementTree.SubElement(self.root, element_type, attributes, id=str(len(self.root) + 1))
        element.extend(ElementTree.Element("tag", k=key, v=value) for key, value in tags.items())
        return element


def write_map(town: Town, path: Path) -> None:
    """Write the map of `town` to `path` as OSM XML. The river runs west to east between two rows of places."""
    builder = _OsmBuilder(town)
    positions = (town.places.select("lat", "lon").to_numpy() - town.centre) / builder.block_degrees
    radius_blocks = int(np.abs(positions).max()) + 2
    street_offsets = np.arange(-radius_blocks, radius_blocks + 1) + 0.5
    river_north = _PLACE_SPACING_BLOCKS / 2 * (1 - town.grid_size % 2)
    for street_offset in street_offsets:
        builder.add_way([(street_offset, east) for east in street_offsets], highway="residential")
        for bank_offsets in (
            street_offsets[street_offsets < river_north],
            street_offsets[street_offsets > river_north],
        ):
            builder.add_way([(north, street_offset) for north in bank_offsets], highway="residential")
    for east, name in (
        (street_offsets[radius_blocks // 2], "West Bridge"),
        (street_offsets[-radius_blocks // 2], "East Bridge"),
    ):
        builder.add_way(
            [(river_north - 0.5, east), (river_north + 0.5, east)], highway="footway", bridge="yes", name=name
        )
    builder.add_way(_PLACE_OUTLINE_BLOCKS * (1, 4 * radius_blocks) + (river_north, 0), natural="water", water="river")
    for north, name in ((radius_blocks, "North Bank"), (-radius_blocks, "South Bank")):
        builder.add_node((north / 2, 0), place="suburb", name=name)
    for position, (name, category) in zip(positions, town.places.select("name", "category").iter_rows(), strict=True):
        hours_tags = (
            {"opening_hours": OPENING_HOURS_BY_CATEGORY[category]} if category in OPENING_HOURS_BY_CATEGORY else {}
        )
        builder.add_way(
            position + _PLACE_OUTLINE_BLOCKS,
            name=name,
            **_OSM_TAGS_BY_CATEGORY.get(category, {"tourism": "attraction"}),
            **hours_tags,
        )
    ElementTree.ElementTree(builder.root).write(path, encoding="utf-8", xml_declaration=True)
