"""User and place similarities, as the symmetric sparse matrices that regularise a factorization."""

from typing import NamedTuple

import polars as pl
from scipy import sparse

from geoassets.common.encoding import find_string_indices
from geoassets.config.features import SimilaritySettings, TopicModelSettings
from geoassets.features.profiles import build_profiles
from geoassets.features.similarities import compute_poi_similarities, compute_user_similarities
from geoassets.features.topics import fit_topics
from geoassets.recommend.caching import cache_per_dataset
from geoassets.recommend.dataset import Dataset


class SimilarityGraphs(NamedTuple):
    """The users × users and places × places similarity matrices."""

    users: sparse.csr_matrix
    places: sparse.csr_matrix

    @classmethod
    def from_tables(
        cls, dataset: Dataset, user_similarities: pl.DataFrame, poi_similarities: pl.DataFrame
    ) -> "SimilarityGraphs":
        """Return the graphs of the two similarity tables, which must be computed from the visits of `dataset`."""
        return cls(
            build_symmetric_graph(user_similarities, dataset.user_ids),
            build_symmetric_graph(poi_similarities, dataset.pois["poi_id"]),
        )


def build_symmetric_graph(similarities: pl.DataFrame, ids: pl.Series) -> sparse.csr_matrix:
    """Return S + Sᵀ in the order of `ids`, where `similarities` holds S as rows of (id, id, similarity)."""
    source_ids, target_ids, weights = similarities
    directed_graph = sparse.csr_matrix(
        (weights.to_numpy(), (find_string_indices(source_ids, ids), find_string_indices(target_ids, ids))),
        shape=(len(ids),) * 2,
    )
    return (directed_graph + directed_graph.T).tocsr()


@cache_per_dataset
def fit_dataset_topics(dataset: Dataset, settings: TopicModelSettings) -> pl.DataFrame:
    """Return the topics fitted to the visits of `dataset`."""
    return fit_topics(dataset.visits, settings.count)


@cache_per_dataset
def compute_similarity_graphs(
    dataset: Dataset,
    topic_settings: TopicModelSettings,
    similarity_settings: SimilaritySettings,
    excluded_blocks: tuple[str, ...],
) -> SimilarityGraphs:
    """Return the graphs computed from the visits of `dataset` only, so that test visits do not leak in.

    `excluded_blocks` names the feature blocks to omit from the similarities, such as "weather" or "distance".
    """
    user_profiles = build_profiles(dataset.visits, fit_dataset_topics(dataset, topic_settings), "user_id")
    place_profiles = build_profiles(
        dataset.visits, fit_dataset_topics(dataset, topic_settings), "poi_id", dataset.pois["poi_id"]
    )
    return SimilarityGraphs.from_tables(
        dataset,
        compute_user_similarities(user_profiles, similarity_settings, excluded_blocks),
        compute_poi_similarities(place_profiles, dataset.pois, similarity_settings, excluded_blocks),
    )
