"""Find the listed places that have closed, according to the columns of their file."""

import re

import polars as pl

from geoassets.inputs.parsing.flags import FALSE_WORDS, TRUE_WORDS, build_word_parser, parse_flag_column
from geoassets.inputs.parsing.rows import FileRows

_OPEN_WORDS = {
    *"open opened operational operating inoperation active live published existing current reopened".split(),
    *"likelyopen verylikelyopen unsure geöffnet offen ouvert abierto aperto".split(),
}
_CLOSED_WORDS = {
    *"closed permanentlyclosed closedpermanently temporarilyclosed closedtemporarily closeddown shut".split(),
    *"closedforrenovation inactive defunct demolished deleted removed archived draft outofbusiness".split(),
    *"likelyclosed verylikelyclosed geschlossen fermé cerrado chiuso".split(),
}
_DATE_PATTERN = re.compile(r"\d[-./]\d\d?[-./]\d|[a-z]{3}.* (19|20)\d\d$")
_QUESTION = "whether the place is closed"
_parse_status = build_word_parser(_CLOSED_WORDS, _OPEN_WORDS)
_parse_is_open = build_word_parser(_CLOSED_WORDS | FALSE_WORDS, _OPEN_WORDS | TRUE_WORDS)
_parse_closed_word = build_word_parser(_CLOSED_WORDS | TRUE_WORDS, _OPEN_WORDS | FALSE_WORDS)


def _parse_is_closed(text: str) -> bool | None:
    """Return whether `text` is true or a closing date. Other numbers may be a closing time."""
    return _parse_closing_date(text) if _DATE_PATTERN.search(text) else _parse_closed_word(text)


def _parse_closing_date(text: str) -> bool | None:
    """Return whether `text` is true or a date in any format. Databases write the year 0000 or 9999 for no date."""
    if re.search(r"\d\d", text):
        return not re.search(r"\b(0000|9999)\b", text)
    return _parse_closed_word(text)


def find_closed_places(rows: FileRows) -> pl.Expr:
    """Return whether each place is closed, for now or for good; raise `UserError` if a value does not say."""
    return pl.any_horizontal(
        parse_flag_column(rows, "status", _parse_status, _QUESTION, "Write open or closed there."),
        parse_flag_column(rows, "is_open", _parse_is_open, _QUESTION),
        parse_flag_column(rows, "is_closed", _parse_is_closed, _QUESTION),
        parse_flag_column(rows, "closed_on", _parse_closing_date, _QUESTION, "Write a date there, or nothing."),
    ).fill_null(False)
