"""The tables of docs/results.md, computed from the benchmark tables of a data directory."""

from pathlib import Path

import polars as pl

import geoassets
from benchmarks.measurement import print_table
from benchmarks.solver import CHEN_CITIES

_DAY_PLAN_CITIES = ("edinburgh", "toronto", "melbourne", "lyon", "rome")


def _print_pivot(rows: pl.DataFrame, index_columns: list[str], pivot_column: str) -> None:
    wide_table = rows.pivot(pivot_column, index=index_columns, values="cell", maintain_order=True).fill_null("–")
    print_table(wide_table.columns, wide_table.rows())


def _format_score(column: pl.Expr) -> pl.Expr:
    """Format `column` with three decimals and no leading zero."""
    return column.map_elements(lambda value: f"{value:.3f}".replace("0.", ".", 1), pl.String)


def _add_pooled_scores(scores: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Append the user-weighted mean over `CHEN_CITIES`, for the `keys` that all five have."""
    chen_scores = scores.filter(pl.col("city").is_in(CHEN_CITIES)).filter(pl.len().over(keys) == len(CHEN_CITIES))
    pooled = chen_scores.group_by(keys, maintain_order=True).agg(
        value=pl.col("value").dot("users") / pl.col("users").sum()
    )
    return pl.concat([scores, pooled.with_columns(city=pl.lit("five, pooled"))], how="diagonal").with_columns(
        cell=_format_score(pl.col("value"))
    )


def print_itinerary_scores(data_directory: Path) -> None:
    """Print F1 and pairs-F1 by method and city, and the margin of `default` over the best baseline."""
    scores = geoassets.open(data_directory).table("benchmark_itineraries")
    mean_scores = (
        scores.filter(pl.col("city").is_in(CHEN_CITIES))
        .group_by("method", maintain_order=True)
        .agg(pl.col("f1", "pairs_f1").mean())
    )
    rows = pl.concat([scores, mean_scores.with_columns(city=pl.lit("mean of five"))], how="diagonal")
    _print_pivot(
        rows.with_columns(cell=_format_score(pl.col("f1")) + " / " + _format_score(pl.col("pairs_f1"))),
        ["method"],
        "city",
    )
    print("\n", mean_scores.filter(pl.col("method").str.starts_with("default")).rows(), "\n")
    margins = scores.filter(method="default").select("city", "queries", "compared_with", "f1_lead", "f1_p_value")
    print_table(margins.columns, margins.rows())


def print_day_plan_scores(data_directory: Path) -> None:
    """Print the day-plan scores by method and city."""
    scores = geoassets.open(data_directory).table("benchmark_days").filter(pl.col("city").is_in(_DAY_PLAN_CITIES))
    mean_scores = scores.group_by("method", maintain_order=True).agg(pl.col("share_seen", "top_sights").mean())
    rows = pl.concat([scores, mean_scores.with_columns(city=pl.lit("mean"))], how="diagonal")
    cell = _format_score(pl.col("share_seen")) + " / " + pl.col("top_sights").round(1).cast(pl.String)
    _print_pivot(rows.with_columns(cell=cell), ["method"], "city")


def print_baseline_margins(data_directory: Path) -> None:
    """Print the margin of `default` over each city's best baseline. The method `cnnmf` does not count as one."""
    scores = (
        geoassets.open(data_directory).table("benchmark_recommendations").filter(metric="ndcg", n=10, method="default")
    )
    scores = scores.with_columns(rival=pl.col("value") - pl.col("lead"))
    city_scores = scores.select(
        "protocol", "city", "users", "value", "standard_error", "compared_with", "rival", "p_value"
    )
    print_table(city_scores.columns, city_scores.sort("protocol", maintain_order=True).rows())
    default_mean, baseline_mean = (pl.col(name).dot("users") / pl.col("users").sum() for name in ("value", "rival"))
    pooled = (
        scores.filter(pl.col("city").is_in(CHEN_CITIES))
        .group_by("protocol")
        .agg(default_mean, baseline_mean, ratio=default_mean / baseline_mean)
    )
    print()
    print_table(["five, pooled", *pooled.columns[1:]], pooled.sort("protocol").rows())


def print_recommendation_scores(data_directory: Path) -> None:
    """Print nDCG@10 by protocol, method and city, and the relative margin of the method `cnnmf` over `vpoi`."""
    scores = geoassets.open(data_directory).table("benchmark_recommendations")
    for (protocol,), protocol_scores in (
        scores.filter(metric="ndcg", n=10).partition_by("protocol", as_dict=True).items()
    ):
        print(f"\n{protocol}, nDCG@10\n")
        _print_pivot(_add_pooled_scores(protocol_scores, ["method"]), ["method"], "city")
    margins = (
        scores.filter(metric="paper_map")
        .group_by("protocol", "city", maintain_order=True)
        .agg(cnnmf=pl.col("value").filter(method="cnnmf").mean(), vpoi=pl.col("value").filter(method="vpoi").mean())
    )
    print("\ncnnmf over vpoi in paper_map\n")
    margin = (pl.col("cnnmf") / pl.col("vpoi") - 1).map_elements("{:+.1%}".format, pl.String)
    _print_pivot(margins.drop_nulls().with_columns(cell=margin), ["protocol"], "city")


def print_ablation_studies(data_directory: Path) -> None:
    """Print the ablation and topic-count studies, with an asterisk where p < 0.05."""
    for name, label_column in (("benchmark_ablations", "without"), ("benchmark_topics", "topics")):
        scores = geoassets.open(data_directory).table(name).filter(metric="ndcg", n=10)
        significance_marker = pl.when(pl.col("p_value") < 0.05).then(pl.lit("*")).otherwise(pl.lit(""))
        _print_pivot(
            scores.with_columns(cell=_format_score(pl.col("value")) + significance_marker),
            ["protocol", label_column],
            "city",
        )
        print()


BENCHMARK_FUNCTIONS = (
    print_itinerary_scores,
    print_day_plan_scores,
    print_baseline_margins,
    print_recommendation_scores,
    print_ablation_studies,
)
