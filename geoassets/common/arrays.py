"""Array utilities that several models share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from geoassets.common.jit import jit_compile

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def lists_to_matrix(lists: pl.Series) -> np.ndarray:
    """Return a column of equal-length lists as a float32 matrix, with zeros for null rows."""
    non_null = lists.drop_nulls()
    matrix = np.zeros((len(lists), len(non_null[0]) if len(non_null) else 0), dtype=np.float32)
    if matrix.size:
        matrix[lists.is_not_null().to_numpy()] = non_null.explode().to_numpy().reshape(len(non_null), -1)
    return matrix


def matrix_to_lists(matrix: np.ndarray) -> pl.Series:
    """Return the rows of `matrix` as a column of float32 lists."""
    if not matrix.size:
        return pl.Series([[]] * len(matrix), dtype=pl.List(pl.Float32))
    return pl.Series(np.ascontiguousarray(matrix, dtype=np.float32)).arr.to_list()


def normalise_rows(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` with each row scaled to unit L2 norm. Zero rows stay zero."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)


def find_top_column_indices(scores: np.ndarray, top_count: int, column_order: np.ndarray | None = None) -> np.ndarray:
    """Return the column indices of the `top_count` highest `scores` in each row, highest first.

    Ties go to the lower index. If `column_order` is given, only those column indices are considered, and ties go to
    the earlier one.
    """
    column_order = np.arange(scores.shape[1]) if column_order is None else column_order
    return _select_top_columns(
        np.ascontiguousarray(scores, dtype=np.float32), min(top_count, len(column_order)), column_order
    )


@jit_compile()
def _select_top_columns(scores: np.ndarray, top_count: int, column_order: np.ndarray) -> np.ndarray:
    top_indices = np.zeros((len(scores), top_count), dtype=np.int32)
    if top_count == 0:
        return top_indices
    for row in range(len(scores)):
        row_scores = scores[row]
        row_top_indices = top_indices[row]
        threshold = np.float32(0)
        for order_index, column in enumerate(column_order):
            if order_index >= top_count and row_scores[column] <= threshold:
                continue
            rank = min(order_index, top_count - 1)
            while rank > 0 and row_scores[column] > row_scores[row_top_indices[rank - 1]]:
                row_top_indices[rank] = row_top_indices[rank - 1]
                rank -= 1
            row_top_indices[rank] = column
            threshold = row_scores[row_top_indices[top_count - 1]]
    return top_indices


@jit_compile()
def find_top_indices(values: np.ndarray, top_count: int) -> np.ndarray:
    """Return the indices of the `top_count` largest `values`, in descending order. Ties go to the lower index."""
    candidates = np.arange(len(values))
    # A strided sample gives a threshold that about 2 * top_count values exceed, so only those need sorting.
    stride = top_count // 8
    if stride and len(values) > 3 * top_count:
        above_threshold = np.flatnonzero(values >= np.sort(values[::stride])[-14])
        candidates = above_threshold if len(above_threshold) >= top_count else candidates
    return candidates[np.argsort(-values[candidates], kind="mergesort")[:top_count]]


def get_csr_arrays(matrix: "csr_matrix") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `(indptr, indices, data)` of `matrix`, for use in numba functions."""
    return matrix.indptr, matrix.indices, matrix.data


def add_key_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return `arrays` with keys `prefix/name`, so that a model's components can share one file."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def extract_prefixed_arrays(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    """Return the `arrays` whose keys start with `prefix/`, without that prefix. Inverts `add_key_prefix`."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def project_onto_principal_components(matrix: np.ndarray, component_count: int = 256) -> np.ndarray:
    """Project the rows onto at most `component_count` principal components, scaled to a mean squared norm of 1."""
    left_vectors, singular_values, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    scores = left_vectors[:, :component_count] * singular_values[:component_count]
    return (scores / max(np.sqrt((scores**2).sum(axis=1).mean()), 1e-12)).astype(np.float32)
