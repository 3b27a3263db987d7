"""Extract the summary scores of a metrics table, with the method that serves results first."""

import polars as pl


def summarise_recommendation_metrics(metrics: pl.DataFrame) -> dict[str, float]:
    """Return nDCG@10 and recall@10 by label, in the order of `metrics`, which lists the served method first."""
    metrics_at_10 = metrics.filter(pl.col("metric").is_in(["ndcg", "recall"]), n=10)
    labels = {"ndcg": "nDCG@10", "recall": "recall@10"}
    return {
        f"{method} {labels[metric]}": value
        for method, metric, value in metrics_at_10.select("method", "metric", "value").rows()
    }


def summarise_itinerary_metrics(metrics: pl.DataFrame) -> dict[str, float]:
    """Return each method's F1 and pairs-F1 by label, with `default` first."""
    sorted_metrics = metrics.sort(pl.col("method") != "default", maintain_order=True)
    return {
        f"{row['method']} {label}": row[column]
        for row in sorted_metrics.iter_rows(named=True)
        for column, label in (("f1", "F1"), ("pairs_f1", "pairs-F1"))
    }
