"""Interpret the columns whose values say yes or no about a row, such as whether a place is closed."""

import unicodedata
from collections.abc import Callable

import polars as pl

from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.parsing.columns import JOINED_CELL_SEPARATOR, normalize_header
from geoassets.inputs.parsing.rows import FileRows

TRUE_WORDS = {*"true t yes y x 1 wahr ja vrai oui verdadero si sí vero".split()}
FALSE_WORDS = {*"false f no n 0 falsch nein faux non falso".split()}
_GENERIC_HEADERS = {*"status type event action activity label visited open closed active hidden deleted".split()}
"""Headers that often mean something else, such as a time. Their column is used only if one of its values is known."""


def normalize_word(text: str) -> str:
    """Return `text` case-folded and without punctuation, so that CHECK_IN equals checkin, and 1.0 equals 1."""
    return normalize_header(unicodedata.normalize("NFKC", text).removesuffix(".0"))


def build_word_parser(true_words: set[str], false_words: set[str]) -> Callable[[str], bool | None]:
    """Return a function that maps a text to True or False by its normalized form, or to None if it is in neither."""
    flag_by_word = dict.fromkeys(false_words, False) | dict.fromkeys(true_words, True)
    return lambda text: flag_by_word.get(normalize_word(text))


parse_boolean = build_word_parser(TRUE_WORDS, FALSE_WORDS)


def parse_flag_column(
    rows: FileRows, column: str, parse_value: Callable[[str], bool | None], question: str, hint: str = ""
) -> pl.Expr:
    """Return `column` as booleans by `parse_value`; null where it is empty. Of joined cells, one true value suffices.

    An unknown value raises `UserError`, which asks `question` ("whether the place is closed") and adds `hint`. A
    column with a generic header and no known value is marked as unused instead.
    """
    no_flags = pl.lit(None, pl.Boolean)
    if not rows.has_values(column):
        return no_flags
    flags_by_text = {
        text: {parse_value(part) for part in text.split(JOINED_CELL_SEPARATOR)}
        for text in rows.frame[column].drop_nulls().unique()
    }
    headers = rows.source_headers[column]
    if set(map(normalize_header, headers)) <= _GENERIC_HEADERS and set().union(*flags_by_text.values()) == {None}:
        del rows.source_headers[column]
        return no_flags
    rows.raise_if_any_row(
        pl.col(column).is_in([text for text, flags in flags_by_text.items() if None in flags]),
        column,
        f"in the column {' or '.join(headers)} does not say {question}. {hint or 'Write true or false there.'} "
        f'To ignore the column, set {column} = "" under [{rows.section}.columns] in city.toml.',
    )
    return pl.col(column).is_in([text for text, flags in flags_by_text.items() if True in flags])


def reject_deleted_rows(rows: FileRows) -> None:
    """Reject the rows whose column `is_deleted` is true."""
    is_deleted = parse_flag_column(rows, "is_deleted", parse_boolean, "whether the row is deleted")
    rows.reject_rows(is_deleted, ReasonCode.DELETED, "is marked as deleted")
