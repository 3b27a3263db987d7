"""A graph of the map's lines, split at their junctions, to which links that are not on the map can be added."""

from typing import Any

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geoassets.common.geo import compute_distance_km, compute_metres_per_degree

EDGE_DEFAULTS = {"penalty_m": 0.0, "ferry_minutes": 0.0} | dict.fromkeys(
    "is_private is_ferry is_estimate is_mapped is_entry is_path has_own_pavement is_main_road".split(), False
)
"""The attributes of an edge. `penalty_m` is added to its cost, and `is_entry` means that a walk may start on it."""


class Graph:
    """Undirected edges between numbered nodes. Several nodes may have the same position."""

    def __init__(
        self, points: np.ndarray, line_of_point: np.ndarray, attributes: pl.DataFrame, split_points: np.ndarray
    ) -> None:
        """Split lines where they meet and at `split_points`. `attributes` has a row per index in `line_of_point`."""
        keys = encode_points(np.concatenate([points, split_points]))
        is_first, is_last = np.diff(line_of_point, prepend=-1) != 0, np.diff(line_of_point, append=-1) != 0
        is_junction = keys.is_duplicated().to_numpy()[: len(points)] & ~is_first & ~is_last
        # A junction within a line ends one edge and starts the next, so its point is duplicated.
        starts = (np.cumsum(1 + is_junction) - 1)[is_first | is_junction]
        self.points = np.repeat(points, 1 + is_junction, axis=0)
        """Longitude and latitude (n, 2). The column `points` of `edges` indexes it."""
        self.metres_per_degree = compute_metres_per_degree(points[:, 1].mean())
        stops = np.append(starts[1:], len(self.points))
        end_indices = np.stack([starts, stops - 1], axis=1).ravel()
        end_keys = encode_points(self.points[end_indices])
        endpoints = end_keys.rank("dense").cast(pl.Int64).to_numpy() - 1
        self.node_point_indices = np.empty(endpoints.max() + 1, np.int64)
        self.node_point_indices[endpoints] = end_indices
        self._node_keys = encode_points(self.points[self.node_point_indices])
        segment_m = 1000 * compute_distance_km(*self.points[:-1, ::-1].T, *self.points[1:, ::-1].T)
        segment_m[starts[1:] - 1] = 0
        self.edges = _fill_defaults(attributes)[line_of_point[is_first | is_junction]].with_columns(
            from_node=endpoints[::2],
            to_node=endpoints[1::2],
            metres=np.add.reduceat(segment_m, starts),
            points=pl.int_ranges(pl.Series(starts), pl.Series(stops)),
        )

    @property
    def endpoints(self) -> np.ndarray:
        """The nodes (n, 2) of each edge."""
        return self.edges.select("from_node", "to_node").to_numpy()

    @property
    def planar_positions(self) -> np.ndarray:
        """The position (n, 2) of each node, in metres."""
        return self.points[self.node_point_indices] * self.metres_per_degree

    def find_nodes(self, points: np.ndarray) -> np.ndarray:
        """Return the original nodes that lie at any of `points` (n, 2)."""
        return np.flatnonzero(self._node_keys.is_in(encode_points(points).implode()).to_numpy())

    def copy_nodes(self, nodes: np.ndarray) -> np.ndarray:
        """Add a node without edges at the position of each of `nodes`, and return the new nodes."""
        node_count = len(self.node_point_indices)
        self.node_point_indices = np.append(self.node_point_indices, self.node_point_indices[nodes])
        return np.arange(node_count, len(self.node_point_indices))

    def detach_ends(self, is_detached: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Move the ends of edges in `is_detached` (n, 2) to copies of their nodes, one per node and label in `groups`.

        Return the pairs (m, 2) of an original node and its copy.
        """
        endpoints = self.endpoints.copy()
        labelled_nodes = np.stack([endpoints[is_detached], np.broadcast_to(groups, endpoints.shape)[is_detached]], 1)
        distinct_nodes, copy_indices = np.unique(labelled_nodes, axis=0, return_inverse=True)
        copies = self.copy_nodes(distinct_nodes[:, 0])
        endpoints[is_detached] = copies[copy_indices]
        self.edges = self.edges.with_columns(from_node=endpoints[:, 0], to_node=endpoints[:, 1])
        return np.stack([distinct_nodes[:, 0], copies], axis=1)

    def add_links(self, node_pairs: np.ndarray, metres: np.ndarray | float = 0.0, **attributes: Any) -> None:
        """Add a straight edge of length `metres` for each of `node_pairs` (n, 2), with `attributes` that differ."""
        links = pl.DataFrame(
            {
                "from_node": node_pairs[:, 0],
                "to_node": node_pairs[:, 1],
                "metres": np.broadcast_to(metres, len(node_pairs)).astype(float),
                "points": pl.Series(self.node_point_indices[node_pairs]).arr.to_list(),
            }
        )
        self.edges = pl.concat([self.edges, _fill_defaults(links.with_columns(**attributes))], how="diagonal_relaxed")


def encode_points(points: np.ndarray) -> pl.Series:
    """Return an integer key per point, at OpenStreetMap's precision of 1 cm. Ways intersect where they share a key."""
    fixed_point = np.rint(points * 1e7).astype(np.int64)
    return pl.Series((fixed_point[:, 0] << 32) + fixed_point[:, 1])


def label_components(node_pairs: np.ndarray, node_count: int) -> np.ndarray:
    """Return the connected component of each of `node_count` nodes, given the edges `node_pairs` (n, 2)."""
    adjacency = sparse.coo_array((np.ones(len(node_pairs)), node_pairs.T), (node_count, node_count))
    return connected_components(adjacency, directed=False)[1]


def _fill_defaults(edges: pl.DataFrame) -> pl.DataFrame:
    return edges.with_columns(
        pl.col(name).fill_null(value) if name in edges else pl.lit(value).alias(name)
        for name, value in EDGE_DEFAULTS.items()
    )
