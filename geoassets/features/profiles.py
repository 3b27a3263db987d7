"""User and place profiles: distributions over each context variable and over the topics."""

import numpy as np
import polars as pl

from geoassets.common.encoding import find_string_indices
from geoassets.features.context_values import encode_one_hot, sum_by_group
from geoassets.features.topics import infer_topic_mixtures


def build_profiles(
    contexts: pl.DataFrame, topics: pl.DataFrame, id_column: str, ids: pl.Series | None = None
) -> pl.DataFrame:
    """Return the `user_features` or `poi_features` table, depending on `id_column`.

    It has one row for each of `ids`, which default to the sorted ids in `contexts`.
    """
    ids = contexts[id_column].unique().sort() if ids is None else ids
    group_indices = find_string_indices(contexts[id_column], ids)
    day_part_weights = encode_one_hot(contexts, "day_part")
    day_part_weights[~day_part_weights.any(axis=1)] = 0.5  # A date without a time counts half for each part of its day.
    time_slots = (encode_one_hot(contexts, "day_kind")[:, :, None] * day_part_weights[:, None, :]).reshape(
        len(group_indices), 4
    )
    counts_by_column = {
        "time": sum_by_group(group_indices, len(ids), time_slots),
        **{
            name: sum_by_group(group_indices, len(ids), encode_one_hot(contexts, name))
            for name in ("season", "temperature", "sky")
        },
        "topics": infer_topic_mixtures(topics, contexts, id_column, ids),
    }
    return pl.DataFrame(
        {id_column: ids} | {name: _normalise_counts(counts) for name, counts in counts_by_column.items()}
    )


def _normalise_counts(counts: np.ndarray) -> pl.Series:
    """Return each row of `counts` as a list that sums to 1, or null if the row is all zero."""
    sums = counts.sum(axis=1, keepdims=True)
    if not sums.any():
        return pl.repeat(None, len(counts), dtype=pl.List(pl.Float32), eager=True)
    distributions = pl.Series((counts / np.maximum(sums, 1e-12)).astype(np.float32)).arr.to_list()
    return pl.select(pl.when(pl.Series(sums[:, 0] > 0)).then(distributions)).to_series()
