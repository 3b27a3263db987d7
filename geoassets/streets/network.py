"""Build the pedestrian network from the map's ways, squares and ferries."""

import time
from dataclasses import replace

import numpy as np
import polars as pl
import shapely

from geoassets.common.output import StepOutput
from geoassets.schemas.maps import Streets
from geoassets.streets.components import is_missing_pavements, select_usable_edges
from geoassets.streets.conditions import YEAR_PATTERN
from geoassets.streets.contraction import build_hierarchy
from geoassets.streets.extract_edge import link_exits
from geoassets.streets.ferries import select_ferries
from geoassets.streets.graph import Graph, label_components
from geoassets.streets.lines import collect_lines
from geoassets.streets.router import COST_PER_FERRY_MINUTE, ESTIMATED_EDGE, PRIVATE_ACCESS, PUBLIC_ACCESS
from geoassets.streets.ways import find_barriers, select_walkable_ways

_PRIVATE_COST_FACTOR = 1000
"""High enough that a private path is used only to leave or reach a point on it."""
_PRIVATE_BARRIER_PENALTY_M = 20.0 * _PRIVATE_COST_FACTOR
_FERRY_WAIT_MINUTES = 15
_DATED_CONDITION_PATTERN = rf'"(access|foot|locked):conditional":"[^"]*{YEAR_PATTERN}'
_DATED_NETWORK_LIFETIME_SECONDS = 30 * 86_400
_NO_NETWORK_OUTPUT = StepOutput(
    Streets.create_empty_frame(), notes=("The map has no walkable street network, so walking times are estimated.",)
)


def build_walking_network(objects: pl.DataFrame) -> StepOutput:
    """Return the `streets` table, with the arrays that a `Router` needs."""
    ways, ferries = select_walkable_ways(objects), select_ferries(objects)
    points, line_of_point, attributes = collect_lines(ways, ferries)
    if not len(points):
        return StepOutput(Streets.create_empty_frame())
    barrier_points, is_forbidden = find_barriers(objects)
    cut_points = shapely.get_coordinates(shapely.from_wkb(ways["cut_ends"].drop_nulls().to_numpy()))
    graph = Graph(points, line_of_point, attributes, np.concatenate([barrier_points, cut_points]))
    if is_missing_pavements(graph.edges):
        return _NO_NETWORK_OUTPUT
    link_exits(graph, cut_points, objects)
    _link_ferries(graph, ferries)
    graph.add_links(
        _detach_barriers(graph, barrier_points[~is_forbidden]), penalty_m=_PRIVATE_BARRIER_PENALTY_M, is_private=True
    )
    blocked_ends = _detach_barriers(graph, barrier_points[is_forbidden])
    edges = select_usable_edges(graph, blocked_ends.ravel())
    if not edges["is_entry"].any():
        return _NO_NETWORK_OUTPUT
    has_dated_conditions = objects["osm_tags"].str.contains(_DATED_CONDITION_PATTERN).any()
    expires_at = time.time() + _DATED_NETWORK_LIFETIME_SECONDS if has_dated_conditions else None
    return replace(_encode_network(edges, graph.points), expires_at=expires_at)


def _link_ferries(graph: Graph, ferries: pl.DataFrame) -> None:
    """Time the ferries of `graph`, and connect each service to the streets by links that share the wait.

    A service is the ways that belong to the same routes, or that meet away from any street.
    """
    if ferries.is_empty():
        return
    is_ferry, endpoints = graph.edges["is_ferry"].to_numpy(), graph.endpoints
    is_on_land = np.bincount(endpoints[~is_ferry].ravel(), minlength=len(graph.node_point_indices)) > 0
    ends = graph.edges.filter("is_ferry").unpivot(["from_node", "to_node"], index="osm_id")
    memberships = pl.concat(
        [
            ends.remove(is_on_land[ends["value"]]).select("osm_id", group=pl.col("value").cast(pl.String)),
            ferries.select("osm_id", group="route_ids").explode("group"),
        ]
    )
    names, index_pairs = np.unique(memberships.to_numpy(), return_inverse=True)
    service_by_name = dict(zip(names, label_components(index_pairs, len(names)).tolist(), strict=True))
    services = graph.edges["osm_id"].replace_strict(service_by_name, default=-1).to_numpy()
    ferry_minutes = pl.col("minutes_per_km").fill_null(0) * pl.col("metres") / 1000
    graph.edges = graph.edges.with_columns(ferry_minutes=ferry_minutes)
    landings = graph.detach_ends(is_ferry[:, None] & is_on_land[endpoints], services[:, None])
    graph.add_links(landings, is_ferry=True, ferry_minutes=_FERRY_WAIT_MINUTES / 2)


def _detach_barriers(graph: Graph, barrier_points: np.ndarray) -> np.ndarray:
    """Disconnect the edges that meet at `barrier_points`, and return the pairs (n, 2) of a barrier and an end."""
    is_at_barrier = np.isin(graph.endpoints, graph.find_nodes(barrier_points))
    return graph.detach_ends(is_at_barrier, np.arange(is_at_barrier.size).reshape(-1, 2))


def _encode_network(edges: pl.DataFrame, points: np.ndarray) -> StepOutput:
    nodes = pl.concat([edges["from_node"], edges["to_node"]]).rank("dense") - 1
    endpoints = nodes.to_numpy().reshape(2, -1).T.astype(np.int32, order="C")
    walk_m = pl.when("is_ferry").then(0).otherwise("metres")
    cost = (walk_m + pl.col("ferry_minutes") * COST_PER_FERRY_MINUTE) * pl.when("is_private").then(
        _PRIVATE_COST_FACTOR
    ).otherwise(1)
    weights = edges.select(cost + pl.col("penalty_m"), walk_m.alias("walk_m"), "ferry_minutes").to_numpy(order="c")
    entry_access = pl.when(pl.col("is_private") | pl.col("is_enclosed")).then(PRIVATE_ACCESS).otherwise(PUBLIC_ACCESS)
    entry = pl.when("is_estimate").then(ESTIMATED_EDGE).when("is_entry").then(entry_access).otherwise(0)
    arrays = {
        "points": np.rint(points[edges["points"].explode()] * 1e7).astype(np.int32),
        "point_starts": np.append(0, edges["points"].list.len().cum_sum()).astype(np.int64),
        "ends": endpoints,
        "weights": weights.astype(np.float32),
        "entry": edges.select(entry.cast(pl.Int8)).to_series().to_numpy(),
    }
    access = pl.coalesce(
        *(pl.when(f"is_{name}").then(pl.lit(name)) for name in ("estimate", "ferry", "private")), pl.lit("public")
    )
    table = edges.select("osm_id", from_node=endpoints[:, 0], to_node=endpoints[:, 1], metres="metres", access=access)
    return StepOutput(table, arrays=arrays | build_hierarchy(endpoints, arrays["weights"])._asdict())
