"""Map ids to integers, for the formats that require them."""

import polars as pl


def map_ids_to_integers(ids: pl.Series) -> dict[str, str]:
    """Map each of `ids` to an integer string, as the `lim` and `chen` export formats require.

    If all `ids` are integers, each maps to itself. Otherwise they are numbered from 1 in order of first occurrence.
    """
    distinct_ids = ids.unique(maintain_order=True)
    are_integers = distinct_ids.str.contains(r"^(0|[1-9]\d{0,17})$").all()
    return {text: text if are_integers else str(number) for number, text in enumerate(distinct_ids, 1)}


def replace_ids(column: str, replacements: dict[str, str]) -> pl.Expr:
    """Return `column` with each id replaced. Every id must be a key of `replacements`."""
    old_ids, new_ids = (pl.Series(list(ids), dtype=pl.String) for ids in (replacements, replacements.values()))
    return pl.col(column).replace_strict(old_ids, new_ids)
