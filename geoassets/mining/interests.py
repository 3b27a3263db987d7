"""Select the places that match an interest such as "museums"."""

import numpy as np
import polars as pl

from geoassets.common.errors import UserError, format_suggestions
from geoassets.common.text_normalisation import normalise_name
from geoassets.maps.kinds import KINDS, infer_kind
from geoassets.options.types import Interests


def match_interests(places: pl.DataFrame, interests: Interests) -> np.ndarray:
    """Return a mask of the `places` that have one of `interests` as their kind, their category or a tag."""
    is_match = np.zeros(places.height, dtype=np.bool_)
    for interest in map(str, [interests] if isinstance(interests, str) else interests):
        has_unsplit_label = _match_label(places, interest)
        words = [interest] if has_unsplit_label.any() else interest.split(",")
        for word in filter(str.strip, words):
            is_match |= _match_word(places, word)
    return is_match


def _match_word(places: pl.DataFrame, word: str) -> np.ndarray:
    """Return a mask of the `places` that match `word`, or raise `UserError` if it is unknown.

    A word for a subtype, such as "cafe", selects its whole kind only if no place has it as a category or tag.
    """
    has_label = _match_label(places, word)
    key = normalise_name(word)
    kind = infer_kind(word) or infer_kind(word.strip().removesuffix("es"))
    if kind and (key in (kind, f"{kind}s", f"{kind}es") or not has_label.any()):
        return has_label | places["kind"].eq_missing(kind).to_numpy()
    if not has_label.any():
        valid_words = [*KINDS, *places["category"].drop_nulls().unique().sort()]
        hint = format_suggestions(word, valid_words) or f" The kinds are {', '.join(KINDS)}."
        raise UserError(f"Unknown interest {word.strip()!r}: not a place kind, category or tag in this city.{hint}")
    return has_label


def _match_label(places: pl.DataFrame, word: str) -> np.ndarray:
    """Return a mask of the `places` that have `word`, singular or plural, as a label: their category or a tag."""
    labels = pl.concat([places["category"], places["tags"].explode()]).drop_nulls().unique()
    key = normalise_name(word).removesuffix("s")
    spellings = pl.Series(
        [label for label in labels if normalise_name(label).removesuffix("s") == key], dtype=pl.String
    ).implode()
    has_tag = pl.col("tags").list.eval(pl.element().is_in(spellings)).list.any()
    return places.select((pl.col("category").is_in(spellings) | has_tag).fill_null(False)).to_series().to_numpy()
