"""Context lifts: how much more than expected each place is visited at a given time or in given weather."""

from collections.abc import Mapping
from datetime import date, datetime

import numpy as np
import polars as pl

from geoassets.common.encoding import find_string_indices
from geoassets.common.softmax import RankingBatch, compute_softmax, fit_softmax
from geoassets.features.context_values import (
    CONTEXT_VALUES,
    build_calendar_context,
    is_southern_hemisphere,
    sum_by_group,
)
from geoassets.recommend.dataset import Dataset

RANKER_CONTEXT_VALUES = {
    "time_of_day": ("night", "morning", "midday", "afternoon", "evening"),
    "day_kind": CONTEXT_VALUES["day_kind"],
    "season": CONTEXT_VALUES["season"],
    "sky": (*CONTEXT_VALUES["sky"], "dry"),
}
"""The values of each context. Many weather records report only rain and snow; all other days count as `dry`."""
_TIME_OF_DAY_START_HOURS = (5, 11, 14, 17, 21)
_PSEUDOCOUNTS = {"category": 20, "place": 5}
_MIN_VISITS = 30
_MAX_CONTEXT_WEIGHT = 1.5
_FULL_WEIGHT_Z_SCORE = 20
"""Below this z-score a context's weight is shrunk, because half the maximum-likelihood weight ranks better there."""


def _build_calendar_expressions(time: pl.Expr, has_time: pl.Expr, in_southern_hemisphere: bool) -> dict[str, pl.Expr]:
    time_of_day_index = pl.sum_horizontal(time.dt.hour() >= hour for hour in _TIME_OF_DAY_START_HOURS) % len(
        _TIME_OF_DAY_START_HOURS
    )
    labels = dict(enumerate(RANKER_CONTEXT_VALUES["time_of_day"]))
    contexts = build_calendar_context(time, has_time, in_southern_hemisphere)
    time_of_day = pl.when(has_time & time.is_not_null()).then(
        time_of_day_index.replace_strict(labels, return_dtype=pl.String)
    )
    return {"time_of_day": time_of_day, "day_kind": contexts["day_kind"], "season": contexts["season"]}


def encode_visit_contexts(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return per context the code of each visit's value: its index in `RANKER_CONTEXT_VALUES`, or -1 if unknown."""
    visits = dataset.visits
    sky = pl.lit(None, pl.String)
    if "sky" in visits and visits["sky"].count():
        sky = pl.coalesce("sky", pl.when(pl.col("temperature").is_not_null()).then(pl.lit("dry")))
    labels = visits.with_columns(
        **_build_calendar_expressions(pl.col("time"), pl.col("has_time"), is_southern_hemisphere(dataset.pois)), sky=sky
    )
    return {
        name: find_string_indices(labels[name], pl.Series(values)).astype(np.int8)
        for name, values in RANKER_CONTEXT_VALUES.items()
    }


def compute_log_lifts(dataset: Dataset, value_codes: np.ndarray, context_name: str) -> np.ndarray:
    """Return the log lifts of one context as places × values, smoothed towards each place's category.

    `value_codes` has one code per visit. A user counts once per place and value. A value with a total count below
    `_MIN_VISITS` has only zeros, as does an extra last column for the unknown value.
    """
    poi_count = dataset.shape[1]
    value_count = len(RANKER_CONTEXT_VALUES[context_name])
    has_value = value_codes >= 0
    keys = np.sort(
        (dataset.users[has_value].astype(np.int64) * poi_count + dataset.places[has_value]) * value_count
        + value_codes[has_value]
    )
    flat_counts = np.bincount(
        keys[np.diff(keys, prepend=-1) > 0] % (poi_count * value_count), minlength=poi_count * value_count
    )
    visitor_counts = flat_counts.reshape(poi_count, value_count)
    expected_counts = np.outer(
        visitor_counts.sum(axis=1), visitor_counts.sum(axis=0) / max(int(visitor_counts.sum()), 1)
    )

    def sum_per_category(matrix: np.ndarray) -> np.ndarray:
        return (
            sum_by_group(dataset.content.category_codes, 1, matrix)[dataset.content.category_codes]
            + _PSEUDOCOUNTS["category"]
        )

    category_lifts = sum_per_category(visitor_counts) / sum_per_category(expected_counts)
    lifts = (
        category_lifts
        * (visitor_counts + _PSEUDOCOUNTS["place"])
        / (expected_counts * category_lifts + _PSEUDOCOUNTS["place"])
    )
    return np.pad(np.log(lifts) * (visitor_counts.sum(axis=0) >= _MIN_VISITS), ((0, 0), (0, 1))).astype(np.float32)


def fit_context_weights(lift_batch: RankingBatch, logits: np.ndarray, users: np.ndarray) -> np.ndarray:
    """Return each context's weight, the exponent of its lift, fitted together with the model's `logits`.

    A weight is 0 unless a score test over `users` shows a gain of more than one standard error on the held-out
    visits. The features of `lift_batch` are the log lifts in the context of each example's next visit.
    """
    residuals = lift_batch.target_weights - compute_softmax(logits, lift_batch.mask) * lift_batch.target_weights.sum(
        axis=1, keepdims=True
    )
    user_gradients = np.stack(
        [np.bincount(users, column) for column in (lift_batch.features @ residuals[:, :, None])[:, :, 0].T]
    )
    z_scores = user_gradients.sum(axis=1) / (np.linalg.norm(user_gradients, axis=1) + 1e-6)
    weights = np.zeros(len(RANKER_CONTEXT_VALUES))
    is_significant = z_scores > 1
    if is_significant.any():
        features = np.concatenate([logits[:, None], lift_batch.features[:, is_significant]], axis=1)
        batch = RankingBatch(features, lift_batch.query_features, lift_batch.mask, lift_batch.target_weights)
        weights[is_significant] = fit_softmax(batch, 20, 1, np.arange(features.shape[1]) == 0)[0, 1:]
    return weights.clip(0, _MAX_CONTEXT_WEIGHT) * (z_scores / _FULL_WEIGHT_Z_SCORE).clip(0.5, 1)


def compute_context_multipliers(
    log_lifts_by_context: Mapping[str, np.ndarray],
    places: np.ndarray,
    at: date | None,
    sky: str | None,
    in_southern_hemisphere: bool,
) -> tuple[np.ndarray, list[str]]:
    """Return the score multiplier of each of `places`, and descriptions of the requested contexts that have no data.

    `log_lifts_by_context` has a places × values array of weighted log lifts for each significant context. Places
    from `new_pois` have no row there, and get a multiplier of 1.
    """
    labels_by_description: dict[str, dict[str, str]] = {}
    if at is not None:
        timestamp, has_time = pl.lit(at).cast(pl.Datetime("us")), pl.lit(isinstance(at, datetime))
        calendar = _build_calendar_expressions(timestamp, has_time, in_southern_hemisphere)
        labels_by_description["at that time"] = pl.select(label.alias(name) for name, label in calendar.items()).row(
            0, named=True
        )
    if sky is not None:
        is_distinct_from_dry = (
            sky.lower() in ("rainy", "snowy") or _get_lift_column(log_lifts_by_context, "sky", sky.lower()) is not None
        )
        labels_by_description[f"when it is {sky.lower()}"] = {"sky": sky.lower() if is_distinct_from_dry else "dry"}
    log_multipliers = np.zeros(len(places))
    unsupported_contexts = []
    for description, labels in labels_by_description.items():
        columns = [
            column for pair in labels.items() if (column := _get_lift_column(log_lifts_by_context, *pair)) is not None
        ]
        for column in columns:
            log_multipliers += column[places.clip(max=len(column) - 1)] * (places < len(column))
        if not columns:
            unsupported_contexts.append(description)
    return np.exp(log_multipliers), unsupported_contexts


def _get_lift_column(
    log_lifts_by_context: Mapping[str, np.ndarray], context_name: str, label: str | None
) -> np.ndarray | None:
    if context_name not in log_lifts_by_context or label is None:
        return None
    column = log_lifts_by_context[context_name][:, RANKER_CONTEXT_VALUES[context_name].index(label)]
    return column if column.any() else None
