"""Archive the summaries of plug-in methods when the data that they were scored on changes."""

import polars as pl

from geoassets.schemas.benchmark import BenchmarkArchive


def append_to_archive(
    archive: pl.DataFrame, recommendations: pl.DataFrame, itineraries: pl.DataFrame, days: pl.DataFrame
) -> pl.DataFrame:
    """Return `archive` with the three summary tables appended under the next value of the column `batch`."""
    summaries = [recommendations.with_columns(metric=pl.format("{}@{}", "metric", "n"), cases="users")]
    summaries += [
        itineraries.with_columns(
            protocol=pl.lit("leave_one_out"),
            metric=pl.lit(metric),
            value=metric,
            standard_error=f"{metric}_error",
            cases="queries",
            lead=f"{metric}_lead",
        )
        for metric in ("f1", "pairs_f1")
    ]
    summaries.append(
        days.with_columns(protocol=pl.lit("day"), metric=pl.lit("share_seen"), value="share_seen", cases="visitors")
    )
    batch_number = pl.lit(archive["batch"].n_unique() + 1)
    new_rows = [
        summary.with_columns(batch=batch_number).select(BenchmarkArchive.column_names()) for summary in summaries
    ]
    return pl.concat([archive, *new_rows], how="vertical_relaxed")
