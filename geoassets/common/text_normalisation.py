"""Normalisation of names for comparison."""

import unicodedata


def normalise_name(text: str) -> str:
    """Return `text` case-folded and without accents, spaces or punctuation; unchanged if nothing would remain."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold())) or text


def normalise_tag(text: str) -> str:
    """Return a key under which a place name equals its Flickr tag. Flickr writes ß as s, so ss is reduced to s."""
    return normalise_name(text).replace("ss", "s")
