"""DTMMF (Xu, Chen, Dai and Chen, 2017), reimplemented: factorization regularised by topics per time slice.

The original also infers age and gender from faces; this implementation does not.
"""

from typing import Self

import numpy as np
import polars as pl

from geoassets.common.arrays import matrix_to_lists
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.features.similarities import compute_poi_similarities, compute_user_similarities
from geoassets.features.topics import build_vocabulary, infer_topic_mixtures
from geoassets.recommend.als import AlsObjective, compute_extra_confidence
from geoassets.recommend.caching import cache_per_dataset
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.graphs import SimilarityGraphs, fit_dataset_topics
from geoassets.recommend.method import FactorModel, Parameters, grid
from geoassets.recommend.methods.wmf import ALS_SWEEP_COUNT, compute_regularization

_TIME_SLICE_COUNT = 4
_GLOBAL_TOPIC_WEIGHT = 0.25
"""The weight of the all-time topic mixture in each slice, which couples the slices."""


class Dtmmf(FactorModel):
    """Weighted matrix factorization with similarity graphs from time-sliced topic mixtures."""

    name = "dtmmf"
    scores_new_places = False

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(confidence=[2], smoothing=(0.01, 0.002, 0.05), shrinkage=(0.35, 0.25, 0.3, 0.45))

    @classmethod
    def find_missing_requirement(cls, dataset: Dataset) -> str | None:
        return (
            None
            if dataset.visits["time"].count() and len(build_vocabulary(dataset.visits))
            else "dated photos with tags"
        )

    def fit(self, data: Dataset) -> Self:
        ridge = compute_regularization(self.parameters, data)
        similarity_weight = np.float32(self.parameters["smoothing"] * ridge)
        graphs = [
            graph * similarity_weight
            for graph in _compute_graphs(data, self.settings[TopicModelSettings], self.settings[SimilaritySettings])
        ]
        objective = AlsObjective(compute_extra_confidence(data.counts, self.parameters["confidence"]), ridge, *graphs)
        self.user_factors, self.place_factors = objective.fit_factors(self.dimensions, ALS_SWEEP_COUNT, self.seed)
        return self


@cache_per_dataset
def _compute_graphs(
    dataset: Dataset, topic_model: TopicModelSettings, similarity: SimilaritySettings
) -> SimilarityGraphs:
    """Return the similarity graphs of the topic mixtures in time slices that have equal numbers of visits."""
    topics = fit_dataset_topics(dataset, topic_model)
    visit_slice_index = (pl.col("time").rank("min") - 1) * _TIME_SLICE_COUNT // pl.col("time").count()
    time_slices = [dataset.visits.filter(visit_slice_index == slice_index) for slice_index in range(_TIME_SLICE_COUNT)]

    def build_profiles(id_column: str, ids: pl.Series) -> pl.DataFrame:
        global_mixture = _GLOBAL_TOPIC_WEIGHT * infer_topic_mixtures(topics, dataset.visits, id_column, ids)
        mixtures = np.hstack(
            [
                global_mixture + infer_topic_mixtures(topics, slice_visits, id_column, ids)
                for slice_visits in time_slices
            ]
        )
        return pl.DataFrame({id_column: ids, "topics": matrix_to_lists(mixtures)})

    settings_and_excluded_blocks = similarity, ("weather", "season", "time", "distance")
    user_similarities = compute_user_similarities(
        build_profiles("user_id", dataset.user_ids), *settings_and_excluded_blocks
    )
    place_similarities = compute_poi_similarities(
        build_profiles("poi_id", dataset.pois["poi_id"]), dataset.pois, *settings_and_excluded_blocks
    )
    return SimilarityGraphs.from_tables(dataset, user_similarities, place_similarities)
