"""Nearest neighbours of each user and place by similarity (equations 1 to 4 of the CNNMF paper)."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from geoassets.common.arrays import find_top_column_indices, lists_to_matrix, normalise_rows
from geoassets.common.geo import compute_chord_distances_km, to_cartesian_km
from geoassets.common.parallelism import map_in_threads
from geoassets.config.features import SimilaritySettings

FEATURE_BLOCKS = {"weather": ("temperature", "sky"), "season": ("season",), "time": ("time",), "tags": ("topics",)}
"""The columns of `user_features` and `poi_features` in each block. Each block has its own cosine similarity."""
_MAX_LEAF_SIZE = 1024


def compute_user_similarities(
    features: pl.DataFrame, settings: SimilaritySettings, excluded_blocks: Collection[str] = ()
) -> pl.DataFrame:
    """Return the `user_similarities` table from `features`, without the `FEATURE_BLOCKS` in `excluded_blocks`.

    The search is exact for up to 3,072 users. Above that, it is limited to the leaves of three random projection trees.
    """
    vectors, block_count = _build_vectors(features, settings, excluded_blocks)
    weight = 1 / 4 if settings.cosine == "joint" else 1 / max(block_count, 1)
    partitions = _build_partitions(np.flatnonzero(vectors.any(axis=1)), [vectors] * 3)
    return _build_similarity_table(
        features["user_id"], partitions, lambda rows: weight * (vectors[rows] @ vectors[rows].T), settings
    )


def compute_poi_similarities(
    features: pl.DataFrame, pois: pl.DataFrame, settings: SimilaritySettings, excluded_blocks: Collection[str] = ()
) -> pl.DataFrame:
    """Return the `poi_similarities` table from `features`, whose rows are in the order of `pois`.

    `excluded_blocks` may contain keys of `FEATURE_BLOCKS` and "distance". Above 3,072 places the search is approximate,
    as for users, and two of the three trees split by position.
    """
    vectors, block_count = _build_vectors(features, settings, excluded_blocks)
    points = to_cartesian_km(pois["lat"].to_numpy(), pois["lon"].to_numpy())
    has_distance = "distance" not in excluded_blocks and pois["lat"].count() > 0

    def compute_similarity(rows: np.ndarray) -> np.ndarray:
        total = vectors[rows] @ vectors[rows].T
        if has_distance:
            total += np.fmax(1 / (1 + compute_chord_distances_km(points[rows], points[rows])), 0)
        return total / (5 if settings.cosine == "joint" else max(block_count + has_distance, 1))

    vector_spaces = [vectors, *[np.nan_to_num(points) if has_distance else vectors] * 2]
    return _build_similarity_table(
        pois["poi_id"], _build_partitions(np.arange(pois.height), vector_spaces), compute_similarity, settings
    )


def _build_vectors(
    features: pl.DataFrame, settings: SimilaritySettings, excluded_blocks: Collection[str]
) -> tuple[np.ndarray, int]:
    """Return vectors whose dot product is the sum of the block cosines (or the joint cosine), and the block count."""
    blocks = [
        np.hstack([lists_to_matrix(features[column]) for column in columns])
        for name, columns in FEATURE_BLOCKS.items()
        if name not in excluded_blocks
    ]
    if settings.cosine == "joint":
        blocks = [np.hstack(blocks)]
    return np.hstack([normalise_rows(block) for block in blocks]), sum(block.size > 0 for block in blocks)


def _build_partitions(rows: np.ndarray, vector_spaces: list[np.ndarray]) -> list[list[np.ndarray]]:
    """Return one partition of `rows` per vector space, or a single group if the exact search costs no more."""
    rng = np.random.default_rng(0)
    if len(rows) <= _MAX_LEAF_SIZE * len(vector_spaces):
        return [[rows]]
    return [_split_into_leaves(space, rows, rng) for space in vector_spaces]


def _split_into_leaves(vectors: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the leaves of a random projection tree over `rows` of `vectors`."""
    if len(rows) <= _MAX_LEAF_SIZE:
        return [rows]
    first_pivot, second_pivot = vectors[rng.choice(rows, 2, replace=False)]
    ordered = rows[np.argsort(vectors[rows] @ (first_pivot - second_pivot), kind="stable")]
    split_index = _MAX_LEAF_SIZE * (-(-len(rows) // _MAX_LEAF_SIZE) // 2)
    return _split_into_leaves(vectors, ordered[:split_index], rng) + _split_into_leaves(
        vectors, ordered[split_index:], rng
    )


def _find_neighbours(rows: np.ndarray, similarity: np.ndarray, neighbour_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `neighbour_count` nearest neighbours of `rows`, and their similarities. Modifies `similarity`."""
    np.fill_diagonal(similarity, 0)
    # Breaking ties by index would make the first few of many identical rows the neighbours of all the others.
    # So each row is rotated to start at its diagonal element.
    size = len(rows)
    doubled = np.hstack([similarity, similarity], dtype=np.float32).ravel()
    rotated = sliding_window_view(doubled, size)[:: 2 * size + 1]
    top_indices = (find_top_column_indices(rotated, neighbour_count) + np.arange(size)[:, None]) % size
    return rows[top_indices], np.take_along_axis(similarity, top_indices, 1)


def _build_similarity_table(
    ids: pl.Series,
    partitions: list[list[np.ndarray]],
    compute_similarity: Callable[[np.ndarray], np.ndarray],
    settings: SimilaritySettings,
) -> pl.DataFrame:
    """Return each id's best neighbours over all `partitions`, keeping positive similarities only."""
    neighbour_count = settings.neighbours
    neighbours, similarities = (
        np.zeros((len(ids), len(partitions) * neighbour_count), dtype) for dtype in (np.int64, np.float32)
    )

    def search_group(task: tuple[int, np.ndarray]) -> None:
        partition_index, rows = task
        output_slice = (
            rows,
            slice(
                partition_index * neighbour_count, partition_index * neighbour_count + min(neighbour_count, len(rows))
            ),
        )
        neighbours[output_slice], similarities[output_slice] = _find_neighbours(
            rows, compute_similarity(rows), neighbour_count
        )

    map_in_threads(
        search_group,
        [(partition_index, rows) for partition_index, groups in enumerate(partitions) for rows in groups if len(rows)],
    )
    for column in range(neighbour_count, neighbours.shape[1]):  # Zero the pairs already found in an earlier partition.
        similarities[:, column] *= ~(
            (neighbours[:, :column] == neighbours[:, column, None]) & (similarities[:, :column] > 0)
        ).any(axis=1)
    top_indices = find_top_column_indices(similarities, neighbour_count)
    neighbours, similarities = (np.take_along_axis(array, top_indices, 1) for array in (neighbours, similarities))
    rows = np.nonzero(similarities > 0)[0]
    columns = {ids.name: ids.gather(rows), f"similar_{ids.name}": ids.gather(neighbours[similarities > 0])}
    return pl.DataFrame(columns | {"similarity": similarities[similarities > 0].clip(0, 1)})
