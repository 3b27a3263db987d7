"""Link the streets that leave a clipped extract, as a substitute for the streets beyond its edge.

An exit is a node at which a street leaves the extract. Tools that keep references to missing nodes identify the exits.
Others keep each way whole or shorten it, so that the exits are the dead ends beyond which the map is empty.
"""

import numpy as np
import polars as pl
import shapely
from scipy.spatial import KDTree

from geoassets.common.jit import jit_compile
from geoassets.maps.tags import COASTLINE_TAGS, WATER_TAGS, contains_tag, decode_shapes
from geoassets.streets.graph import Graph, label_components
from geoassets.streets.rides import DETOUR_FACTOR

_ENTRY_PENALTY_M, _LENGTH_PENALTY_FACTOR = 80.0, 0.25
"""A walk leaves the extract only if that saves this many metres, plus this share of its length outside."""
_MAX_LINK_M, _MAX_INTERIOR_LINK_M = 500, 100
"""The longest link between dead ends, and the longest that may cut across the map instead of following its edge."""
_MAX_POINTS_BEYOND_EXIT = 8
"""The junctions and shore points that a quadrant may have and count as empty. Whole ways can meet beyond the edge."""
_MIN_JUNCTION_COUNT, _MIN_EXIT_GROUP_SIZE = 50, 5
"""Dead ends indicate an edge only in a map with this many junctions, and where this many follow each other."""
_SHORE_POINT_SPACING_M, _MIN_SHORE_DISTANCE_M = 15, 50


def link_exits(graph: Graph, cut_points: np.ndarray, objects: pl.DataFrame) -> None:
    """Add estimated edges between neighbouring exits of `graph`. `cut_points` (n, 2) are next to missing nodes."""
    positions, known_exits = graph.planar_positions, graph.find_nodes(cut_points)
    street_ends = graph.endpoints[(graph.edges["is_mapped"] & ~graph.edges["is_ferry"]).to_numpy()]
    junctions = np.flatnonzero(np.bincount(street_ends.ravel()) > 2)
    shore_points = _sample_shores(objects, graph.metres_per_degree)
    mapped_points = np.concatenate([positions[junctions], shore_points])
    # Only the outermost points can decide whether a quadrant is empty.
    is_rim = _has_empty_quadrant(mapped_points)
    rim_points = mapped_points[is_rim]

    def is_on_edge(points: np.ndarray) -> np.ndarray:
        return _has_empty_quadrant(np.concatenate([points, rim_points]), apex_count=len(points))[: len(points)]

    dead_ends = np.flatnonzero(np.bincount(graph.endpoints.ravel()) == 1)
    dead_ends = dead_ends[is_on_edge(positions[dead_ends]) & (len(junctions) >= _MIN_JUNCTION_COUNT)]
    shore_tree = KDTree(shore_points, leafsize=256, balanced_tree=False)
    dead_ends = dead_ends[shore_tree.query(positions[dead_ends])[0] > _MIN_SHORE_DISTANCE_M]
    pairs = _pair_neighbours(positions, np.union1d(known_exits, dead_ends))
    pairs = pairs[_measure_pairs(positions, pairs) <= _MAX_LINK_M]
    rim_streets = street_ends[np.isin(street_ends, junctions[is_rim[: len(junctions)]]).any(axis=1)]
    pairs = pairs[~_is_crossing(positions[pairs], positions[rim_streets])]
    groups = label_components(pairs, len(positions))
    is_exit = np.bincount(groups)[groups] >= _MIN_EXIT_GROUP_SIZE
    is_exit[known_exits] = True
    pairs = np.concatenate([pairs[is_exit[pairs].all(axis=1)], _pair_neighbours(positions, known_exits)])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    # Known exits away from the rim border on a hole or a concavity of the extract, which has no empty quadrant.
    is_at_hole = ~is_on_edge(positions[pairs.ravel()]).reshape(-1, 2).all(axis=1)
    max_lengths_m = np.where(is_at_hole, _MAX_LINK_M, _MAX_INTERIOR_LINK_M)
    is_linked = is_on_edge(positions[pairs].mean(axis=1)) | (_measure_pairs(positions, pairs) <= max_lengths_m)
    _add_outer_links(graph, pairs[is_linked])


def _add_outer_links(graph: Graph, pairs: np.ndarray) -> None:
    """Link `pairs` (n, 2) of exits through copies of their nodes, so that each excursion is penalised once."""
    lengths_m = DETOUR_FACTOR * _measure_pairs(graph.planar_positions, pairs)
    exits, exit_pairs = np.unique(pairs, return_inverse=True)
    outer_nodes = graph.copy_nodes(exits)
    graph.add_links(np.stack([exits, outer_nodes], axis=1), penalty_m=_ENTRY_PENALTY_M / 2, is_estimate=True)
    graph.add_links(outer_nodes[exit_pairs], lengths_m, penalty_m=_LENGTH_PENALTY_FACTOR * lengths_m, is_estimate=True)


def _sample_shores(objects: pl.DataFrame, metres_per_degree: np.ndarray) -> np.ndarray:
    """Return points (n, 2), in metres, along the coastlines and the outlines of the water among `objects`."""
    shapes = decode_shapes(objects.filter(contains_tag(WATER_TAGS, COASTLINE_TAGS)))
    spacing_degrees = _SHORE_POINT_SPACING_M / metres_per_degree.max()
    return shapely.get_coordinates(shapely.segmentize(shapes, spacing_degrees)) * metres_per_degree


def _has_empty_quadrant(points: np.ndarray, apex_count: int = 0) -> np.ndarray:
    """Return whether one of eight unbounded quadrants at each of `points` (n, 2) has almost none of the others.

    The first `apex_count` points are tested, but not counted.
    """
    is_empty = np.zeros(len(points), bool)
    for x, y in (points.T, (points @ [[1, 1], [1, -1]]).T):
        order = np.argsort(x)
        for ordered in (order, order[::-1]):
            for heights in (y[ordered], -y[ordered]):
                counted_heights = np.where(ordered >= apex_count, heights, -np.inf)
                is_empty[ordered[heights >= _accumulate_nth_largest(counted_heights, _MAX_POINTS_BEYOND_EXIT + 1)]] = (
                    True
                )
    return is_empty


@jit_compile()
def _accumulate_nth_largest(values: np.ndarray, rank: int) -> np.ndarray:
    """Return for each prefix of `values` its `rank`-th largest value, or -inf if the prefix is too short."""
    largest, nth_largest = np.full(rank, -np.inf), np.empty_like(values)
    smallest_index = 0
    for index, value in enumerate(values):
        if value > largest[smallest_index]:
            largest[smallest_index] = value
            smallest_index = int(largest.argmin())
        nth_largest[index] = largest[smallest_index]
    return nth_largest


def _pair_neighbours(positions: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Return the pairs (n, 2) of `nodes` that are adjacent in the Delaunay triangulation of their `positions`."""
    edges = shapely.delaunay_triangles(shapely.multipoints(positions[nodes]), only_edges=True)
    return nodes[KDTree(positions[nodes]).query(shapely.get_coordinates(edges))[1]].reshape(-1, 2)


def _is_crossing(segments: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """Return whether each of `segments` (n, 2, 2) crosses any of the segments `obstacles`."""
    crossing_indices, _ = shapely.STRtree(shapely.linestrings(obstacles)).query(
        shapely.linestrings(segments), "crosses"
    )
    return np.isin(np.arange(len(segments)), crossing_indices)


def _measure_pairs(positions: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
