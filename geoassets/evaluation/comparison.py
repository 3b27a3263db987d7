"""Aggregate per-user scores by method, with the standard deviation over seeds and a paired t-test."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from geoassets.common.arrays import lists_to_matrix
from geoassets.evaluation.statistics import compute_paired_p_value, compute_standard_error
from geoassets.recommend.validation.metrics import RANK_CUTOFFS, RANKING_METRICS

BaselineSelector = Callable[[str, Mapping[str, float]], str | None]
"""Maps a method's name and the mean scores of all methods to the name of its baseline, or to None."""
_WARM_PROTOCOL_BY_COLD = {"cold": "warm", "paper_cold": "paper"}


def compare_methods(user_scores: pl.DataFrame, select_baseline: BaselineSelector) -> list[dict[str, Any]]:
    """Return a summary row per protocol, method, metric and cutoff.

    `drop_from_warm` is the relative decrease of a cold-start protocol's score from that of its warm-start protocol.
    """
    rows = []
    for (protocol,), protocol_scores in user_scores.partition_by("protocol", as_dict=True).items():
        for metric in RANKING_METRICS:
            for cutoff, cutoff_scores in zip(
                RANK_CUTOFFS, lists_to_matrix(protocol_scores[metric]).astype(np.float64).T, strict=True
            ):
                metric_scores = protocol_scores.select("method", "seed", "fold", "user_id", value=cutoff_scores)
                rows += [
                    {"protocol": protocol, "metric": metric, "n": cutoff, **row}
                    for row in _compare_on_metric(metric_scores, select_baseline)
                ]
    values_by_key = {(row["protocol"], row["method"], row["metric"], row["n"]): row["value"] for row in rows}
    for row in rows:
        warm_value = values_by_key.get(
            (_WARM_PROTOCOL_BY_COLD.get(row["protocol"]), row["method"], row["metric"], row["n"])
        )
        row["drop_from_warm"] = 1 - row["value"] / warm_value if warm_value else None
    return rows


def _compare_on_metric(metric_scores: pl.DataFrame, select_baseline: BaselineSelector) -> list[dict[str, Any]]:
    """Return a summary row per method for the `metric_scores` of one metric at one cutoff.

    `spread` is the standard deviation over seeds, and `lead` the mean per-user difference from the baseline.
    """

    def compute_means(frame: pl.DataFrame, *keys: str) -> pl.DataFrame:
        return frame.group_by(keys, maintain_order=True).agg(pl.col("value").mean())

    scores_by_method = {
        str(method): scores for (method,), scores in metric_scores.partition_by("method", as_dict=True).items()
    }
    seed_means = {
        method_name: compute_means(compute_means(scores, "seed", "fold"), "seed")["value"].to_numpy()
        for method_name, scores in scores_by_method.items()
    }
    overall_means = {method_name: float(means.mean()) for method_name, means in seed_means.items()}
    rows = []
    for method_name, scores in scores_by_method.items():
        user_means = compute_means(scores, "user_id")["value"].to_numpy()
        row = {
            "method": method_name,
            "value": overall_means[method_name],
            "spread": float(seed_means[method_name].std(ddof=1)) if len(seed_means[method_name]) > 1 else None,
            "standard_error": compute_standard_error(user_means),
            "users": len(user_means),
        }
        if baseline := select_baseline(method_name, overall_means):
            paired_scores = scores.join(
                scores_by_method[baseline], on=["seed", "fold", "user_id"], maintain_order="left"
            )
            differences = compute_means(paired_scores.with_columns(pl.col("value") - pl.col("value_right")), "user_id")[
                "value"
            ].to_numpy()
            if len(differences):
                row |= {
                    "compared_with": baseline,
                    "lead": float(differences.mean()),
                    "p_value": compute_paired_p_value(differences),
                }
        rows.append(row)
    return rows
