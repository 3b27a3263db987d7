"""Format a tag as a name. Flickr concatenates a tag's words, but users also write them as separate tags."""

import re
from collections.abc import Mapping
from functools import cache

from geoassets.common.text_normalisation import normalise_tag

_FUNCTION_WORDS = "de du des la le les aux of the and der am im von di del della dei el los las do da dos van".split()
_ELIDED_WORDS = ("d", "l")
_SAINT_PREFIXES = ("saint", "sainte", "st", "san", "santa")
_LEADING_WORDS = (
    "rue quai place pont parc jardin église cathédrale basilique musée théâtre hôtel institut centre tour gare "
    "piazza plaza calle ponte"
).split()
"""Words that start a name but never a compound word."""
_CONNECTIVES = {*_FUNCTION_WORDS, *_ELIDED_WORDS, *_SAINT_PREFIXES}
_MIN_SPLIT_USER_FRACTION = 0.25
_MAX_TAG_LENGTH = 60


def split_words(tag: str, users_by_normalised_tag: Mapping[str, set[int]]) -> list[str]:
    """Return the words of `tag`. `users_by_normalised_tag` has the users of each tag key at the place.

    A tag is split where `_CONNECTIVES` join other tags, or where the users who wrote all its parts as separate tags
    number at least `_MIN_SPLIT_USER_FRACTION` of its users. A compound word such as Frauenkirche is not split.
    """

    def is_word(text: str, previous_word: str) -> bool:
        is_tag_or_leading_word = normalise_tag(text) in users_by_normalised_tag or (
            not previous_word and text in _LEADING_WORDS
        )
        return is_tag_or_leading_word and len(text) > (1 if previous_word in _ELIDED_WORDS else 2) and text != tag

    @cache
    def list_segmentations(start: int, previous_word: str) -> list[tuple[str, ...]]:
        segmentations: list[tuple[str, ...]] = []
        for end in range(len(tag), start, -1):
            part = tag[start:end]
            if end == len(tag):
                if is_word(part, previous_word) and part not in _CONNECTIVES:
                    segmentations.append((part,))
            elif is_word(part, previous_word) or (
                part in _CONNECTIVES and (part not in _ELIDED_WORDS or _is_vowel(tag[end]))
            ):
                segmentations += [(part, *rest) for rest in list_segmentations(end, part)]
        # If both "de l'" and "del" fit, prefer the segmentation whose parts users wrote as tags.
        return sorted(
            segmentations,
            key=lambda parts: (
                sum(len(part) > 1 and normalise_tag(part) not in users_by_normalised_tag for part in parts),
                len(parts),
            ),
        )[:20]

    if len(tag) > _MAX_TAG_LENGTH or not tag.isalnum():
        return tag.split()
    for parts in list_segmentations(0, ""):
        part_users = [
            users_by_normalised_tag.get(normalise_tag(part), set()) for part in parts if part not in _CONNECTIVES
        ]
        min_user_count = max(2, _MIN_SPLIT_USER_FRACTION * len(users_by_normalised_tag.get(normalise_tag(tag), ())))
        if (
            len(part_users) < len(parts)
            or parts[0] in _LEADING_WORDS
            or len(set.intersection(*part_users)) >= min_user_count
        ):
            return [
                word
                for part in parts
                for word in ([part] if part in _CONNECTIVES else split_words(part, users_by_normalised_tag))
            ]
    return tag.split()


def _is_vowel(letter: str) -> bool:
    return normalise_tag(letter) in "aeiouhy"


def format_name(words: list[str]) -> str:
    """Return `words` as a capitalised name, with elisions such as "l'" restored."""
    capitalised = [
        word
        if index and word in (*_FUNCTION_WORDS, *_ELIDED_WORDS)
        else re.sub(r"(?<![\w'’])\w", _uppercase_match, word)
        for index, word in enumerate(words)
    ]
    return re.sub(r"\b([dlDL]) ", r"\1'", " ".join(capitalised)).replace("strase", "straße")  # Flickr writes ß as s.


def _uppercase_match(match: re.Match[str]) -> str:
    return match[0].upper()
