"""Alternating least squares (ALS) for equation 10 of the CNNMF paper (matrix factorization with picture features).

    ½ Σ Cᵢⱼ (Pᵢⱼ − uᵢ·lⱼ)² + λ1/2 Σ sim ‖uᵢ − uₖ‖² + λ1/2 Σ sim ‖lⱼ − lₖ‖² + λ3/2 Σ ‖lⱼ − l′ⱼ‖² + λ2/2 (‖U‖² + ‖L‖²)

U and L are the user and place factors, P is 1 for a visited pair, and C is the pair's confidence.

Each similarity term is majorised by penalising the distance of both rows from their current midpoint. Rows can then be
solved independently and in parallel, and the objective still never increases.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from geoassets.common.jit import jit_compile
from geoassets.common.parallelism import get_cpu_count, map_in_threads

_NONZEROS_PER_THREAD = 20_000


def compute_extra_confidence(visit_counts: sparse.csr_matrix, gamma: float) -> sparse.csr_matrix:
    """Return C − 1 for `visit_counts`, where C is the confidence of equation 6 with ε = 1."""
    return (visit_counts.log1p() * gamma).astype(np.float32)


@dataclass(frozen=True)
class AlsObjective:
    """The terms of the weighted matrix factorization objective."""

    extra_confidence: sparse.csr_matrix
    """C − 1, with an entry for each visited pair."""
    regularization: float
    user_graph: sparse.csr_matrix | None = None
    """λ1 (S + Sᵀ), where S is the users × users similarity matrix. `place_graph` is the same for places."""
    place_graph: sparse.csr_matrix | None = None
    anchors: np.ndarray | None = None
    """l′: the content-based estimates towards which the place factors are regularised."""
    anchor_weights: np.ndarray | None = None
    """λ3 for each place that has pictures, and 0 for the others."""

    @cached_property
    def _confidence_by_place(self) -> sparse.csr_matrix:
        return self.extra_confidence.T.tocsr()

    def fit_factors(
        self, dimensions: int, sweep_count: int, seed: int, initial_factors: tuple[np.ndarray, np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the user and place factors after `sweep_count` sweeps from `initial_factors`, or from random ones."""
        user_count, place_count = self.extra_confidence.shape
        user_factors, place_factors = initial_factors or (
            np.zeros((user_count, dimensions), dtype=np.float32),
            np.random.default_rng(seed).random((place_count, dimensions), dtype=np.float32)
            / np.float32(dimensions**0.5),
        )
        for _ in range(sweep_count):
            user_factors, place_factors = self.run_sweep(user_factors, place_factors)
        return user_factors, place_factors

    def run_sweep(self, user_factors: np.ndarray, place_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the user and place factors after one update of each."""
        user_factors = solve_rows(
            self.extra_confidence, place_factors, *self._compute_penalty_terms(user_factors, self.user_graph)
        )
        ridge, linear_term = self._compute_penalty_terms(place_factors, self.place_graph)
        if self.anchors is not None and self.anchor_weights is not None:
            ridge, linear_term = ridge + self.anchor_weights, linear_term + self.anchor_weights[:, None] * self.anchors
        return user_factors, solve_rows(self._confidence_by_place, user_factors, ridge, linear_term)

    def _compute_penalty_terms(
        self, factors: np.ndarray, graph: sparse.csr_matrix | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's ridge and linear term from the L2 penalty and the similarity `graph`."""
        if graph is None:
            return np.full(len(factors), self.regularization), np.zeros_like(factors)
        degree = graph @ np.ones(len(factors), dtype=np.float32)
        return self.regularization + 2 * degree, degree[:, None] * factors + graph @ factors


class Eigenbasis(NamedTuple):
    """The eigendecomposition of YᵀY for fixed factors Y.

    In this basis a row's linear system is diagonal, plus one rank-one term per visited pair.
    """

    rotated_factors: np.ndarray
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray

    @classmethod
    def from_factors(cls, fixed_factors: np.ndarray) -> "Eigenbasis":
        """Return the decomposition for `fixed_factors` (rows × dimensions)."""
        fixed_factors = fixed_factors.astype(np.float32, copy=False)
        eigenvalues, eigenvectors = np.linalg.eigh((fixed_factors.T @ fixed_factors).astype(np.float64))
        return cls(
            fixed_factors @ eigenvectors.astype(np.float32), np.maximum(eigenvalues, 0), eigenvectors.astype(np.float32)
        )


def solve_rows(
    extra_confidence: sparse.csr_matrix,
    fixed_factors: np.ndarray | Eigenbasis,
    ridge: np.ndarray,
    linear_term: np.ndarray,
) -> np.ndarray:
    """Return for each row the solution x of (Yᵀ C Y + ridge I) x = Yᵀ C p + linear_term.

    Y is `fixed_factors` and C − 1 is `extra_confidence`. `ridge` has one value per row, and `linear_term` one vector.
    """
    rotated_factors, eigenvalues, eigenvectors = (
        fixed_factors if isinstance(fixed_factors, Eigenbasis) else Eigenbasis.from_factors(fixed_factors)
    )
    solutions = linear_term.astype(np.float32, copy=False) @ eigenvectors
    arguments = (
        extra_confidence.indptr,
        extra_confidence.indices,
        extra_confidence.data,
        rotated_factors,
        eigenvalues,
        ridge.astype(np.float64),
        solutions,
    )
    thread_count = min(get_cpu_count(), 1 + extra_confidence.nnz // _NONZEROS_PER_THREAD)
    if thread_count == 1:
        _solve_strided_rows(*arguments, 0, 1)
    else:
        map_in_threads(lambda first_row: _solve_strided_rows(*arguments, first_row, thread_count), range(thread_count))
    return solutions @ eigenvectors.T


@jit_compile(fastmath=True)
def _solve_strided_rows(
    indptr: np.ndarray,
    columns: np.ndarray,
    extra_confidence: np.ndarray,
    fixed_factors: np.ndarray,
    eigenvalues: np.ndarray,
    ridge: np.ndarray,
    solutions: np.ndarray,
    first_row: int,
    stride: int,
) -> None:
    """Solve every `stride`-th row from `first_row` in place. On entry, `solutions` holds the rotated linear terms."""
    dimensions = fixed_factors.shape[1]
    cholesky_factor, workspace = np.empty((dimensions, dimensions)), np.empty(dimensions)
    right_side, scale = np.empty(dimensions), np.empty(dimensions)
    for row in range(first_row, len(ridge), stride):
        entry_count = indptr[row + 1] - indptr[row]
        scaled_factors = np.empty((entry_count, dimensions), dtype=np.float32)
        for axis in range(dimensions):
            scale[axis] = 1 / np.sqrt(eigenvalues[axis] + ridge[row])
            right_side[axis] = solutions[row, axis] * scale[axis]
        for entry in range(entry_count):
            weight, other_factor = extra_confidence[indptr[row] + entry], fixed_factors[columns[indptr[row] + entry]]
            sqrt_weight = np.sqrt(weight)
            for axis in range(dimensions):
                right_side[axis] += (1 + weight) * other_factor[axis] * scale[axis]
                scaled_factors[entry, axis] = sqrt_weight * other_factor[axis] * scale[axis]
        # Solve (I + ZᵀZ) x = right_side. With fewer entries than dimensions, Woodbury's identity shrinks the system.
        if entry_count >= dimensions:
            _solve_identity_plus_gram(np.dot(scaled_factors.T, scaled_factors), cholesky_factor, right_side)
        elif entry_count:
            for entry in range(entry_count):
                workspace[entry] = _compute_dot_product(scaled_factors[entry], right_side, dimensions)
            _solve_identity_plus_gram(np.dot(scaled_factors, scaled_factors.T), cholesky_factor, workspace)
            for entry in range(entry_count):
                for axis in range(dimensions):
                    right_side[axis] -= workspace[entry] * scaled_factors[entry, axis]
        for axis in range(dimensions):
            solutions[row, axis] = right_side[axis] * scale[axis]


@jit_compile(fastmath=True, inline="always")
def _compute_dot_product(left: np.ndarray, right: np.ndarray, length: int) -> float:
    total = 0.0
    for index in range(length):
        total += left[index] * right[index]
    return total


@jit_compile(fastmath=True)
def _solve_identity_plus_gram(gram: np.ndarray, cholesky_factor: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite `vector` with (I + gram)⁻¹ vector by Cholesky decomposition, with `cholesky_factor` as workspace.

    For a matrix as small as `gram`, a LAPACK call is slower.
    """
    for i in range(len(gram)):
        for j in range(i):
            cholesky_factor[i, j] = (
                gram[i, j] - _compute_dot_product(cholesky_factor[i], cholesky_factor[j], j)
            ) / cholesky_factor[j, j]
        cholesky_factor[i, i] = np.sqrt(
            max(1 + gram[i, i] - _compute_dot_product(cholesky_factor[i], cholesky_factor[i], i), 1.0)
        )
        vector[i] = (vector[i] - _compute_dot_product(cholesky_factor[i], vector, i)) / cholesky_factor[i, i]
    for i in range(len(gram) - 1, -1, -1):
        vector[i] /= cholesky_factor[i, i]
        for j in range(i):
            vector[j] -= cholesky_factor[i, j] * vector[i]
