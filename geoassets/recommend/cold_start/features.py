"""The features by which places without visits are ranked."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from geoassets.common.arrays import normalise_rows
from geoassets.recommend.content import PlaceContent
from geoassets.recommend.ranker.distances import compute_distance_features, scale_points
from geoassets.recommend.ranker.histories import Histories


class ContentEstimates(NamedTuple):
    """The content-based estimates and vectors of a set of places."""

    popularity: np.ndarray
    """The estimate of 2 √(a place's visitors / the mean visitors per visited place)."""
    factors: np.ndarray
    """The estimated latent factors, as places × dimensions."""
    points: np.ndarray
    """The positions, as returned by `scale_points`."""
    vectors: dict[str, sparse.csr_matrix]
    """The result of `PlaceContent.compute_vectors`."""

    @classmethod
    def from_content(
        cls,
        content: PlaceContent,
        known_content: PlaceContent,
        popularity: np.ndarray,
        factors: np.ndarray,
        scale_km: float,
    ) -> "ContentEstimates":
        """Return the estimates for `content`, with points and vectors relative to `known_content`, that of `pois`."""
        vectors = {kind: sparse.csr_matrix(matrix) for kind, matrix in content.compute_vectors(known_content).items()}
        return cls(popularity, factors, scale_points(content.points, known_content.points, scale_km), vectors)

    def select_places(self, rows: np.ndarray) -> "ContentEstimates":
        """Return the estimates of the places at `rows`."""
        vectors = {kind: matrix[rows] for kind, matrix in self.vectors.items()}
        return ContentEstimates(self.popularity[rows], self.factors[rows], self.points[rows], vectors)

    def compute_features(
        self,
        histories: Histories,
        user_factors: np.ndarray,
        known_estimates: "ContentEstimates",
        candidates: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Return each feature as histories × candidates, in the order of a model's weights.

        `candidates` indexes these places, and `histories` indexes `known_estimates`.
        """
        return {
            "popularity": self.popularity[candidates],
            "cnnmf": (self.factors[candidates] @ normalise_rows(user_factors)[:, :, None])[:, :, 0],
            **compute_distance_features(histories, known_estimates.points, self.points[candidates]),
            **{
                f"same_{kind}": histories.compute_mean_similarity(known_estimates.vectors[kind], matrix, candidates)
                for kind, matrix in self.vectors.items()
            },
        }
