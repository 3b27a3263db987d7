"""CNNMF: matrix factorization with picture features from a convolutional neural network (CNN).

It factorizes the visits with similarity penalties, fits a head that maps a place's content to its factors, and refits
towards the head's estimates. Equation numbers are those of the CNNMF paper; `als.py` gives the objective.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from geoassets.common.arrays import add_key_prefix, extract_prefixed_arrays
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.config.recommend import CnnmfWeights, ColdStartSettings
from geoassets.config.section import Settings
from geoassets.recommend.als import AlsObjective, compute_extra_confidence
from geoassets.recommend.cold_start.head import Head
from geoassets.recommend.cold_start.kernel_head import fit_kernel_head
from geoassets.recommend.cold_start.network_head import fit_network_head
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.graphs import SimilarityGraphs, compute_similarity_graphs
from geoassets.recommend.method import FactorModel, Parameters, grid
from geoassets.recommend.methods.wmf import ALS_SWEEP_COUNT, compute_regularization

_REFIT_SWEEP_COUNT = 3
_PICTURE_WEIGHT_RATIO = 0.1
"""`picture_weight` / `regularization` (λ3 / λ2), unless `picture_weight` is set."""


class CnnmfWithoutPictures(FactorModel):
    """The factorization with similarity penalties only: equation 8, which is equation 10 with λ3 = 0."""

    name = "cnnmf_without_pictures"
    is_thread_safe = True
    excluded_kinds: ClassVar[tuple[str, ...]] = ()
    """The feature blocks that an ablation omits from the similarities, such as "weather" or "distance"."""

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return _build_parameter_grid(CnnmfWeights())

    @classmethod
    def get_candidates_for_settings(cls, dataset: Dataset, settings: Settings) -> list[Parameters]:
        return _build_parameter_grid(settings[CnnmfWeights])

    def resolve_objective_weights(self, dataset: Dataset) -> dict[str, float]:
        """Return `confidence` (γ), `similarity_weight` (λ1), `regularization` (λ2) and `picture_weight` (λ3).

        Values set in `CnnmfWeights` override those derived from the tuned `parameters`.
        """
        configured_weights = self.settings[CnnmfWeights]
        ridge = configured_weights.regularization or compute_regularization(self.parameters, dataset)
        tuned_weights = {
            "confidence": self.parameters["confidence"],
            "similarity_weight": self.parameters["smoothing"] * ridge,
            "regularization": ridge,
            "picture_weight": _PICTURE_WEIGHT_RATIO * ridge,
        }
        return tuned_weights | configured_weights.model_dump(exclude_none=True)

    def fit(self, data: Dataset, graphs: SimilarityGraphs | None = None) -> Self:
        """Fit the factors and return the model. Without `graphs`, the similarities are computed from `data`."""
        self.graphs = graphs or compute_similarity_graphs(
            data, self.settings[TopicModelSettings], self.settings[SimilaritySettings], self.excluded_kinds
        )
        self.user_factors, self.place_factors = self._build_objective(data).fit_factors(
            self.dimensions, ALS_SWEEP_COUNT, self.seed
        )
        return self

    def _build_objective(self, dataset: Dataset) -> AlsObjective:
        weights = self.resolve_objective_weights(dataset)
        similarity_weight = np.float32(weights["similarity_weight"])
        graphs = [graph * similarity_weight for graph in self.graphs] if similarity_weight else []
        return AlsObjective(
            compute_extra_confidence(dataset.counts, weights["confidence"]), weights["regularization"], *graphs
        )


class Cnnmf(CnnmfWithoutPictures):
    """Equation 10. Places with pictures are regularised towards their estimates; unvisited places use them as is."""

    name = "cnnmf"

    def fit(self, data: Dataset, graphs: SimilarityGraphs | None = None) -> Self:
        super().fit(data, graphs)
        self.head = self.fit_head(data)
        self.estimates = self.head.held_out_estimates
        anchor_weights = self.resolve_objective_weights(data)["picture_weight"] * data.content.has_pictures
        if anchor_weights.any():
            objective = replace(self._build_objective(data), anchors=self.estimates, anchor_weights=anchor_weights)
            initial_factors = self.user_factors, self.place_factors
            self.user_factors, self.place_factors = objective.fit_factors(
                0, _REFIT_SWEEP_COUNT, self.seed, initial_factors
            )
        self.place_factors = np.where((data.visitors > 0)[:, None], self.place_factors, self.estimates)
        return self

    def fit_head(self, dataset: Dataset) -> Head:
        """Return a head fitted to map each place's content to the current `place_factors`."""
        is_visited = dataset.visitors > 0
        settings = self.settings[ColdStartSettings]
        if settings.head == "network" and (is_visited & dataset.content.has_pictures).sum() >= 2:
            return fit_network_head(dataset.content, self.place_factors, is_visited, settings.epochs, self.seed)
        return fit_kernel_head(dataset.content, self.place_factors, is_visited)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the fitted model as named arrays."""
        return {
            "user_factors": self.user_factors,
            "place_factors": self.place_factors,
            "estimates": self.estimates,
            **add_key_prefix("head", self.head.arrays),
            **add_key_prefix("parameters", {name: np.array([value]) for name, value in self.parameters.items()}),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], settings: Settings) -> Self:
        """Return the model stored by `to_arrays`, without its head and graphs."""
        model = cls(
            {name: value.item() for name, value in extract_prefixed_arrays(arrays, "parameters").items()}, 0, settings
        )
        model.user_factors, model.place_factors = arrays["user_factors"], arrays["place_factors"]
        model.estimates = arrays["estimates"]
        return model


def _build_parameter_grid(configured: CnnmfWeights) -> list[Parameters]:
    if configured.regularization:
        return grid(
            confidence=[configured.confidence] if configured.confidence else (1, 4, 16), shrinkage=[0], smoothing=[0.01]
        )
    return grid(
        confidence=[configured.confidence or 2],
        smoothing=(0.01, 0.002, 0.05) if configured.similarity_weight is None else [0],
        shrinkage=(0.35, 0.25, 0.3, 0.45),
    )
