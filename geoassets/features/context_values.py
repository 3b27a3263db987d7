"""The categorical context variables of a visit, and their encodings."""

import numpy as np
import polars as pl

from geoassets.common.encoding import find_string_indices
from geoassets.options.types import SKY_VALUES

CONTEXT_VALUES = {
    "day_kind": ("weekday", "weekend"),
    "day_part": ("am", "pm"),
    "season": ("spring", "summer", "autumn", "winter"),
    "temperature": ("cold", "cool", "warm", "hot"),
    "sky": SKY_VALUES,
}


def is_southern_hemisphere(pois: pl.DataFrame) -> bool:
    """Return whether the median latitude of `pois` is in the southern hemisphere."""
    return bool(pois.select(pl.col("lat").median() < 0).item())


def build_calendar_context(time: pl.Expr, has_time: pl.Expr, in_southern_hemisphere: bool) -> dict[str, pl.Expr]:
    """Return expressions for the `day_kind`, `day_part` and `season` of `time`.

    `day_part` is null unless `has_time`. `in_southern_hemisphere` shifts the seasons by six months.
    """
    season_index = ((time.dt.month().cast(pl.Int32) + (3 if in_southern_hemisphere else 9)) % 12) // 3
    return {
        "day_kind": get_context_label(time.dt.weekday() >= 6, "day_kind"),
        "day_part": get_context_label(pl.when(has_time).then(time.dt.hour() >= 12), "day_part"),
        "season": get_context_label(season_index, "season"),
    }


def get_context_label(index: pl.Expr, context_name: str) -> pl.Expr:
    """Return the label at `index` in `CONTEXT_VALUES[context_name]`."""
    return index.cast(pl.Int32).replace_strict(dict(enumerate(CONTEXT_VALUES[context_name])), return_dtype=pl.String)


def encode_one_hot(contexts: pl.DataFrame, name: str) -> np.ndarray:
    """Return the (visits, values) one-hot encoding of column `name` of `contexts`; all zero where it is null."""
    values = CONTEXT_VALUES[name]
    return np.eye(len(values) + 1, len(values), dtype=np.float32)[
        find_string_indices(contexts[name], pl.Series(values))
    ]


def sum_by_group(group_indices: np.ndarray, group_count: int, values: np.ndarray) -> np.ndarray:
    """Return the (group_count, columns) sums of the rows of `values`, grouped by `group_indices`."""
    return np.stack([np.bincount(group_indices, column, group_count) for column in values.T], axis=1)
