"""Name discovered places from their distinctive tags."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from geoassets.common.text_normalisation import normalise_tag
from geoassets.maps.kinds import infer_kind, infer_kind_from_affix
from geoassets.mining.discovery.place_tags import PlaceTags
from geoassets.mining.discovery.word_segmentation import format_name, split_words

_MAX_TAGS_PER_PLACE = 8
MIN_NAME_SHARE = 0.2
"""The minimum fraction of a tag's users at a place for it to be a name, not a word such as "river" or a district."""
_MIN_LONGER_NAME_USER_RATIO = 0.25
_MIN_LONG_TAG_BYTES = 10
_SIGHT_RADIUS_M, _DISTRICT_RADIUS_M = 250, 900


class TagNames(NamedTuple):
    """A place's distinctive tags and candidate names."""

    tags: list[str]
    """Best first, in their most common spelling."""
    names: list[str]
    """The tags that could be the place's name, with word breaks and capitals."""


def derive_tag_names(tags: PlaceTags, positions: np.ndarray) -> dict[int, TagNames]:
    """Return the tags and candidate names by place, ordered by each place's best tag score.

    `positions` has each photo's position in metres, as a complex number.
    """
    spellings = (
        tags.photo_tags.join(tags.distinctive_counts.select("key").unique(), on="key")
        .group_by("key", "tag")
        .agg(users=pl.col("user").n_unique())
        .sort((pl.col("users") > 1) & pl.col("tag").str.contains("[ -]"), "users", "tag", descending=True)
    )
    spelling_by_key = dict(spellings.unique("key", keep="first").select("key", "tag").iter_rows())
    top_tags = (
        _add_locality_columns(tags, positions).group_by("place", maintain_order=True).agg(pl.struct(pl.all()).head(20))
    )
    name_keys = {
        place: _select_name_keys(ranked_tags, tags.citywide_keys) for place, ranked_tags in top_tags.iter_rows()
    }
    users_by_place = _collect_users_by_key(tags, name_keys)
    return {
        place: TagNames(
            [spelling_by_key[tag["key"]] for tag in ranked_tags[:_MAX_TAGS_PER_PLACE]],
            [format_name(split_words(spelling_by_key[key], users_by_place[place])) for key in name_keys[place]],
        )
        for place, ranked_tags in top_tags.iter_rows()
    }


def _select_name_keys(ranked_tags: list[dict[str, Any]], citywide_keys: set[str]) -> list[str]:
    """Return the keys of the tags that name the place, best first, followed by the key of its district's tag."""
    candidate_tags = [tag for tag in ranked_tags if _is_name_candidate(tag)]
    name_tags = [tag for tag in candidate_tags if tag["share"] >= MIN_NAME_SHARE and tag["is_here"]]
    name_tags.sort(key=lambda tag: -tag["score"] * (1.5 if infer_kind_from_affix(tag["key"]) else 1))
    keys = [_expand_key(tag, ranked_tags, citywide_keys) for tag in name_tags[:3]]
    district_keys = [
        tag["key"]
        for tag in ranked_tags[:1]
        if tag["is_local"] and tag in candidate_tags and not infer_kind_from_affix(tag["key"])
    ]
    return list(dict.fromkeys(keys + district_keys))


def _is_name_candidate(tag: dict[str, Any]) -> bool:
    """Return whether `tag`, a row of `PlaceTags.counts`, may be a name.

    Short, rare tags tend to be events, bars or incidental subjects.
    """
    key, user_count = tag["key"], tag["users"]
    is_specific = len(key) > 4 and tag["share"] >= 0.6 and user_count >= 5
    is_long = len(key.encode()) >= _MIN_LONG_TAG_BYTES and not infer_kind(key)
    return bool(user_count >= tag["taggers"] / 5 or is_long or is_specific or infer_kind_from_affix(key))


def _expand_key(tag: dict[str, Any], ranked_tags: list[dict[str, Any]], citywide_keys: set[str]) -> str:
    """Return the key of a longer tag that contains `tag` ("placebellecour" for "bellecour"), else its own."""
    key = tag["key"]
    is_generic_kind_word = infer_kind(key) and not infer_kind_from_affix(key)
    longer_keys = (
        other["key"]
        for other in ranked_tags
        if key in other["key"]
        and len(other["key"]) > len(key) + 2
        and (is_generic_kind_word or other["users"] >= _MIN_LONGER_NAME_USER_RATIO * tag["users"])
        and other["key"].replace(key, "") not in citywide_keys
    )
    return str(next(longer_keys, key))


def _add_locality_columns(tags: PlaceTags, positions: np.ndarray) -> pl.DataFrame:
    """Return the distinctive tags with the columns `is_local` and `is_here`.

    `is_local` is true if the tag is mostly used within `_DISTRICT_RADIUS_M` of its median position, and `is_here` if
    its use is centred on the place. Any other tag names something that is visible from the place.
    """
    tag_occurrences = tags.photo_tags.join(tags.distinctive_counts.select("key").unique(), on="key")
    photo_positions = positions[tag_occurrences["photo"].to_numpy()]
    user_positions = (
        tag_occurrences.with_columns(x=photo_positions.real, y=photo_positions.imag)
        .group_by("key", "place", "user")
        .agg(pl.col("x", "y").median())
    )
    x, y = (pl.col(axis) - pl.col(axis).median().over("key") for axis in "xy")
    distance_m = pl.col("metres")
    locality = (
        user_positions.with_columns(metres=(x**2 + y**2).sqrt())
        .with_columns(is_local=(distance_m <= _DISTRICT_RADIUS_M).mean().over("key") >= 0.75)
        .group_by("key", "place")
        .agg(pl.col("is_local").first(), is_near=distance_m.median() <= _SIGHT_RADIUS_M)
    )
    is_centred_on_place = pl.col("is_near") | (pl.col("share") >= 0.5)
    return tags.distinctive_counts.join(locality, on=["key", "place"], maintain_order="left").with_columns(
        is_here=is_centred_on_place
    )


def _collect_users_by_key(tags: PlaceTags, name_keys: dict[int, list[str]]) -> dict[int, dict[str, set[int]]]:
    """Return, by place and key, the users of each tag that is a substring of the place's `name_keys`."""
    names = pl.DataFrame(
        {"place": list(name_keys), "names": [" ".join(keys) for keys in name_keys.values()]},
        {"place": pl.Int32, "names": pl.String},
    )
    name_parts = tags.counts.join(names, on="place").filter(pl.col("names").str.contains(pl.col("key"), literal=True))
    users = (
        tags.photo_tags.join(name_parts.select("place", "key"), on=["place", "key"])
        .group_by("place", "key")
        .agg("user")
    )
    users_by_place: dict[int, dict[str, set[int]]] = {place: {} for place in name_keys}
    for place, key, user_codes in users.iter_rows():
        users_by_place[place][key] = set(user_codes)
    return users_by_place


def assign_unique_names(candidates: dict[int, TagNames], reserved_names: list[str]) -> dict[int, str]:
    """Return by place its first candidate name that is neither reserved nor used by an earlier place, if any."""
    names, used_keys = {}, set(map(normalise_tag, reserved_names))
    for place, (_, candidate_names) in candidates.items():
        if available_names := [name for name in candidate_names if normalise_tag(name) not in used_keys]:
            names[place] = available_names[0]
            used_keys.add(normalise_tag(available_names[0]))
    return names
