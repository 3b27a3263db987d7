"""Select the connected components of the mapped ways that are usable for routing."""

import numpy as np
import polars as pl
from scipy.spatial import KDTree

from geoassets.streets.graph import Graph, label_components

_CELL_SIZE_M = 300
_MIN_COMPONENT_LENGTH_M = 300
_MAX_CONNECTOR_LENGTH_M = 150
_MAPPED_METRES = pl.col("metres") * pl.col("is_mapped")


def is_missing_pavements(edges: pl.DataFrame) -> bool:
    """Return whether roads tagged `foot=use_sidepath` are longer in total than all mapped paths.

    This indicates an extract that was made for rendering and omits pavements.
    """
    road_m, path_m = (_MAPPED_METRES.filter(flag).sum() for flag in ("has_own_pavement", "is_path"))
    return bool(edges.select(road_m > path_m).item())


def select_usable_edges(graph: Graph, blocked_nodes: np.ndarray) -> pl.DataFrame:
    """Return the routable edges of `graph`. `blocked_nodes` are the dead ends at forbidden barriers.

    A fragment is a component that lies among the streets of a larger component, unlike an island's streets. It is kept
    only if a connector edge joins it to those streets, and is then private. The column `part` labels the components.
    `is_enclosed` marks a few public streets that only private or estimated edges lead to.
    """
    endpoints, positions = graph.endpoints, graph.planar_positions
    is_public = ~(graph.edges["is_private"] | graph.edges["is_estimate"]).to_numpy()
    public_parts = label_components(endpoints[is_public], len(positions))
    parts = label_components(public_parts[endpoints[~is_public]], len(positions))[public_parts]
    from_nodes = endpoints[:, 0]
    cells = np.floor(positions[from_nodes] / _CELL_SIZE_M).astype(np.int32)
    edges = (
        graph.edges.with_columns(
            part=parts[from_nodes], public_part=public_parts[from_nodes], x=cells[:, 0], y=cells[:, 1]
        )
        .with_columns(
            size=_MAPPED_METRES.sum().over("part"),
            is_enclosed=_MAPPED_METRES.sum().over("public_part") < _MIN_COMPONENT_LENGTH_M,
        )
        .filter(pl.col("size") >= _MIN_COMPONENT_LENGTH_M)
        .with_columns(is_largest_there=pl.col("size") == pl.col("size").max().over("x", "y"))
        .with_columns(is_fragment=pl.col("is_largest_there").mean().over("part") <= 0.5)
    )
    connectors = _build_connectors(edges, positions, blocked_nodes)
    graph.edges = edges.with_columns(
        pl.col("is_entry") & _has_mostly_side_streets(edges), pl.col("is_private") | pl.col("is_fragment")
    ).filter(~pl.col("is_fragment") | pl.col("part").is_in(connectors["part"].implode()))
    graph.add_links(
        connectors.select("from_node", "to_node").to_numpy(), connectors["metres"].to_numpy(), is_private=True
    )
    return graph.edges


def _build_connectors(edges: pl.DataFrame, positions: np.ndarray, blocked_nodes: np.ndarray) -> pl.DataFrame:
    """Return per fragment the shortest edge, up to `_MAX_CONNECTOR_LENGTH_M`, from its dead ends to a public one.

    For example, a castle's paths end at its gate, and the street ends across a forecourt that has no mapped way. A
    fragment behind a forbidden barrier gets none, since its connection is mapped, and closed.
    """
    endpoints = edges.unpivot(["from_node", "to_node"], index=["part", "is_fragment", "is_private"], value_name="node")
    is_blocked = pl.col("node").is_in(pl.Series(blocked_nodes).implode())
    dead_ends = endpoints.filter(np.bincount(endpoints["node"])[endpoints["node"]] == 1)
    fragment_ends = dead_ends.filter("is_fragment").remove(is_blocked.any().over("part"))
    street_ends = dead_ends.filter(~is_blocked, is_fragment=False, is_private=False)["node"]
    gap_m, nearest = KDTree(positions[street_ends]).query(
        positions[fragment_ends["node"]], distance_upper_bound=_MAX_CONNECTOR_LENGTH_M
    )
    gaps = fragment_ends.select("part", from_node="node", nearest=nearest, metres=gap_m).filter(
        pl.col("metres").is_finite()
    )
    shortest_gaps = gaps.sort("metres", "from_node").unique("part", keep="first", maintain_order=True)
    return shortest_gaps.with_columns(to_node=street_ends.gather(shortest_gaps["nearest"])).drop("nearest")


def _has_mostly_side_streets(edges: pl.DataFrame) -> pl.Series:
    """Return per edge whether side streets are longer in total than main roads in the 3 x 3 cells around it.

    Where a map has only main roads, every route would be a detour.
    """
    side_street_excess_m = _MAPPED_METRES * pl.when("is_main_road").then(-1).when(~pl.col("is_ferry")).then(
        1
    ).otherwise(0)
    cells = edges.group_by("x", "y").agg(balance=side_street_excess_m.sum())
    shifted_cells = (cells.with_columns(pl.col("x") + x, pl.col("y") + y) for x in (-1, 0, 1) for y in (-1, 0, 1))
    neighbourhoods = pl.concat(shifted_cells).group_by("x", "y").sum()
    return edges.join(neighbourhoods, on=["x", "y"], how="left", maintain_order="left")["balance"] > 0
