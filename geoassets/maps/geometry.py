"""Build the geometries of ways and relations, some of whose nodes or members the extract may lack."""

import numpy as np
import polars as pl
import shapely

from geoassets.maps.tags import ROUTABLE_WAY_TAGS, contains_tag

_AREA_TAGS = dict.fromkeys(
    "aeroway amenity building historic landuse leisure man_made shop tourism water waterway".split(), ".+"
) | {"area": "yes", "natural": "water|wood|beach", "place": "square", "railway": "station"}
_AREA_TAGS |= {"public_transport": "station"}
"""A closed way with one of these tags is an area, unless it has `area=no` or is a coastline."""
_IS_AREA = contains_tag(_AREA_TAGS) & ~contains_tag({"area": "no", "natural": "coastline"})
_IS_ROUTABLE = contains_tag(ROUTABLE_WAY_TAGS)


class WayGeometries:
    """The geometries of `ways`, from `nodes`, which are sorted by id. Each array has one entry per way."""

    def __init__(self, ways: pl.DataFrame, nodes: pl.DataFrame) -> None:
        self._ways = ways
        # The final entry is the insertion point of the missing ids above all others.
        node_ids, references = (
            np.append(nodes["id"], np.iinfo(np.int64).max),
            ways["node_ids"].explode(empty_as_null=False).to_numpy(),
        )
        node_indices = np.searchsorted(node_ids, references)
        is_present = node_ids[node_indices] == references
        points = np.append(nodes.select("lon", "lat").to_numpy(), [[np.nan, np.nan]], axis=0)[node_indices]
        way_indices = np.arange(ways.height).repeat(ways["node_ids"].list.len())
        is_segment = way_indices[1:] == way_indices[:-1]
        is_gap = is_segment & (is_present[1:] != is_present[:-1])
        cut_indices = np.flatnonzero(is_gap) + is_present[1:][is_gap]
        self.cut_ends = np.full(ways.height, None, object)
        """The nodes that are next to a missing node, as a multipoint; None for a complete way."""
        shapely.multipoints(points[cut_indices], indices=way_indices[cut_indices], out=self.cut_ends)
        self._points, self._way_indices = points[is_present], way_indices[is_present]
        self.joined_lines = self._build_lines(self._way_indices, ways.height)
        """One line through all nodes that are present; None if there are fewer than two."""
        self.lines = self.joined_lines.copy()
        """The segments whose two nodes are present, as a line or several."""
        self._split_at_gaps(np.cumsum(~is_present)[is_present])

    def _build_lines(self, line_indices: np.ndarray, line_count: int) -> np.ndarray:
        """Return `line_count` lines through the points, grouped by `line_indices`, in which -1 omits a point."""
        is_used = (line_indices >= 0) & (np.bincount(line_indices + 1)[line_indices + 1] > 1)
        return shapely.linestrings(
            self._points[is_used], indices=line_indices[is_used], out=np.full(line_count, None, object)
        )

    def _split_at_gaps(self, missing_counts: np.ndarray) -> None:
        """Split `lines` wherever `missing_counts`, the number of missing nodes before each point, increases."""
        starts_way = np.diff(self._way_indices, prepend=-1) != 0
        follows_gap = (np.diff(missing_counts, prepend=0) != 0) & ~starts_way
        is_split = np.isin(self._way_indices, self._way_indices[follows_gap])
        starts_part = (starts_way | follows_gap) & is_split
        parts = self._build_lines(np.where(is_split, np.cumsum(starts_part) - 1, -1), starts_part.sum())
        shapely.multilinestrings(parts, indices=self._way_indices[starts_part], out=self.lines)

    def build_way_shapes(self) -> np.ndarray:
        """Return each way as lines or a polygon. A cut area is closed across its gaps, unless it is routable."""
        is_closed = pl.col("node_ids").list.first() == pl.col("node_ids").list.last()
        is_area, is_routable = self._ways.select(is_area=(is_closed & _IS_AREA).fill_null(False), routable=_IS_ROUTABLE)
        is_polygon = is_area.to_numpy() & (shapely.is_missing(self.cut_ends) | ~is_routable.to_numpy())
        is_polygon &= shapely.get_num_points(self.joined_lines) > 2
        points, ring_indices = shapely.get_coordinates(self.joined_lines[is_polygon], return_index=True)
        shapes = self.lines.copy()
        shapes[is_polygon] = shapely.polygons(shapely.linearrings(points, indices=ring_indices))
        return shapes

    def build_relation_shapes(self, relations: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Return the geometry and the cut ends of each of `relations`: lines for a route, otherwise an area.

        A routable area that is cut remains lines, since its interior is unknown.
        """
        member_ways = self._ways.with_row_index().filter(pl.col("id").is_in(relations["way_ids"].explode().implode()))
        index_by_id = dict(member_ways.select("id", "index").iter_rows())
        shapes, cut_ends = np.full((2, relations.height), None, object)
        rows = relations.select("way_ids", is_route=contains_tag({"type": "route"}), routable=_IS_ROUTABLE)
        for index, (way_ids, is_route, is_routable) in enumerate(rows.iter_rows()):
            members = [index_by_id[way_id] for way_id in way_ids if way_id in index_by_id]
            lines = shapely.multilinestrings(shapely.get_parts(self.lines[members]))
            if len(members) < len(way_ids) or shapely.is_geometry(self.cut_ends[members]).any():
                cut_ends[index] = shapely.boundary(lines) or shapely.MultiPoint()
            if is_route or (is_routable and cut_ends[index] is not None):
                shapes[index] = lines
            else:
                shapes[index] = _assemble_area(self.joined_lines[members])
        return shapes, cut_ends


def _assemble_area(lines: np.ndarray) -> shapely.Geometry | None:
    """Return the points inside an odd number of the rings that `lines` form, or None if they form no ring."""
    chains = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(lines[~shapely.is_closed(lines)])))
    is_ring = shapely.is_closed(chains)
    # Rings that touch at an end of their ways stay separate chains, which only polygonization joins.
    outlines = [*lines[shapely.is_closed(lines)], *chains[is_ring]]
    polygons = [shapely.Polygon(outline) for outline in outlines if shapely.get_num_points(outline) > 3]
    if not is_ring.all():
        polygons.append(shapely.build_area(shapely.multilinestrings(chains[~is_ring])))
    area = shapely.Polygon()
    for polygon in shapely.make_valid(np.array(polygons, object), method="structure", keep_collapsed=False):
        area = area ^ polygon
    return None if area.is_empty else area
