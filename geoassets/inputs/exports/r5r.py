"""Describe the travel time matrices of r5r and r5py."""

from collections.abc import Mapping

import polars as pl

from geoassets.inputs.exports.export_format import ExportFormat
from geoassets.inputs.parsing.values import parse_number

PERCENTILE_ALIASES = " ".join(
    f"traveltimep{percentile:0{digit_count}}"
    for percentile in sorted(range(1, 100), key=lambda percentile: (abs(percentile - 50), -percentile))
    for digit_count in (2, 3)
)
"""The normalized headers of the percentiles of the travel time, from the nearest to the median."""


def _compute_median_time(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    """Return each pair's median over the departure times. A departure that does not arrive counts as the slowest."""
    minutes = parse_number(cells["totaltime"]).fill_null(float("inf"))
    median = minutes.quantile(0.5, "lower").over(cells["fromid"], cells["toid"])
    return pl.when(median.is_finite()).then(median.cast(pl.String))


R5R_FORMATS = {
    "r5r's expanded matrix": ExportFormat(
        "travel_times",
        {"columns": {"from_id": "from_id", "to_id": "to_id", "travel_time": ["total_time", "from_id", "to_id"]}},
        "fromid toid totaltime",
        converters={"travel_time": _compute_median_time},
    ),
}
