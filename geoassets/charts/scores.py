"""The methods' scores on held-out data, in metrics that a non-specialist can interpret."""

import polars as pl

from geoassets.charts.visit_statistics import TableScanner

MIN_EVALUATED_USER_COUNT = 30
"""The minimum number of evaluated users; with fewer, the ranking of methods would be noise."""
METRIC_DESCRIPTION_BY_TASK = {
    "recommendations": "Share of people's later places that were among their ten recommendations",
    "itineraries": "Share of a real trip's stops in a plan made from its two ends and its length",
}
_METHOD_DISPLAY_NAMES = {
    "default": "geoassets",
    "default_anonymous": "geoassets, for a stranger",
    "popularity": "The most popular places",
    "near_popular": "Popular places nearby",
    "item_knn": "What the same people visit",
    "wmf": "Matrix factorization",
    "markov_path": "The likeliest next stops",
}


def rank_methods(scan: TableScanner) -> dict[str, pl.DataFrame]:
    """Return a table of methods per task, best first, with `value`, its standard `error` and `people` (user count).

    A method that was evaluated on fewer than `MIN_EVALUATED_USER_COUNT` users is omitted.
    """
    evaluated_trajectories = scan("trajectories").join(scan("itinerary_predictions"), on="trajectory_id", how="semi")
    user_count = evaluated_trajectories.select(pl.col("user_id").n_unique()).collect().item()
    scores_by_task = {
        "recommendations": scan("recommendation_metrics")
        .filter(metric="recall", n=10)
        .select("method", "value", error="standard_error", people="users"),
        "itineraries": scan("itinerary_metrics").select("method", value="f1", error="f1_error", people=user_count),
    }
    ranked_by_task = {
        task: table.filter(pl.col("people") >= MIN_EVALUATED_USER_COUNT)
        .with_columns(name=pl.col("method").replace(_METHOD_DISPLAY_NAMES))
        .sort("value", descending=True, maintain_order=True)
        .collect()
        for task, table in scores_by_task.items()
    }
    return {task: table for task, table in ranked_by_task.items() if table.height}
