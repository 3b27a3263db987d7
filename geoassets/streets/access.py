"""Derive pedestrian access from the OpenStreetMap tags of a way, a barrier or a ferry."""

import re
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from geoassets.streets.conditions import SAMPLE_COUNT, parse_restrictions, sample_hours

type Tags = Mapping[str, str]


class Access(IntEnum):
    """A level of pedestrian access, from the most to the least permissive."""

    PUBLIC = 0
    PART_TIME = 1
    """Public at some of the times at which visitors walk. It is routed like a private way."""
    PRIVATE = 2
    FORBIDDEN = 3


type _Rule = tuple[Access, np.ndarray | None]
"""A level of access, and whether it applies at each sampled time; None if it always does."""

MAIN_ROAD_PATTERN = "(trunk|primary|secondary|tertiary)(_link)?"
ACCESS_KEY_PATTERN = (
    "(foot|access)(:conditional)?|highway|man_made|route|barrier|locked(:conditional)?|motorroad|sidewalk(:[a-z]+)?"
    "|opening_hours|amenity|shop|tourism|seasonal|tidal|sac_scale|via_ferrata_scale|trail_visibility|smoothness|hazard"
    "|impassable|ladder|scramble|climbing:grade:uiaa|disused|abandoned|construction|proposed|razed|demolished"
)
"""The keys that the functions of this module read."""
_ACCESS_BY_VALUE = {
    value: access
    for access, values in {
        Access.PUBLIC: "yes designated permissive official public use_sidepath optional_sidepath",
        Access.PRIVATE: "private customers permit destination delivery agricultural forestry discouraged residents "
        "employees members students restricted limited",
        Access.FORBIDDEN: "no military emergency psv bus",
    }.items()
    for value in values.split()
}
"""A road tagged `use_sidepath` substitutes for its pavement, which the extract may lack."""
_ACCESS_BY_KEY_AND_VALUE = {"access": _ACCESS_BY_VALUE | {"destination": Access.PUBLIC}, "foot": _ACCESS_BY_VALUE}
"""Signs that exclude through traffic concern vehicles, although they are often tagged `access=destination`."""
_ACCESS_BY_LOCKED_VALUE = {"yes": Access.FORBIDDEN, "no": Access.PUBLIC}
_WALKWAY_PATTERN = re.compile(
    f"{MAIN_ROAD_PATTERN}|residential|unclassified|living_street|service|road|track|pedestrian|footway|path|steps"
    "|cycleway|bridleway|corridor|platform|elevator"
)
_IMPASSABLE_TAGS = {
    "highway": "via_ferrata|ladder|scramble|construction|proposed|planned|disused|abandoned|razed|demolished|no",
    "sac_scale": "demanding_mountain_hiking|(demanding_|difficult_)?alpine_hiking|[Tt][3-6][+-]?",
    "via_ferrata_scale": ".+",
    "climbing:grade:uiaa": ".+",
    "trail_visibility": "horrible|no",
    "smoothness": "impassable",
    "hazard": "minefield|unexploded_ordnance|shooting_range|contamination|nuclear|biohazard|quicksand",
} | dict.fromkeys("impassable ladder scramble disused abandoned construction proposed razed demolished".split(), "yes")
"""Tags of ways that are not in use or are no walk for a visitor, whatever their legal access."""
_SOLID_BARRIERS = frozenset(
    "yes wall fence hedge retaining_wall city_wall ditch guard_rail handrail cable_barrier wire_fence ha-ha".split()
)
"""A pedestrian passes every other barrier, such as a gate, a stile or a bollard, unless its tags say otherwise."""
_MIN_PUBLIC_SHARE = 0.9
"""The share of the sampled times at which a way must be public to be routed as public."""


def get_way_access(tags: Tags) -> Access:
    """Return the access of the street, path or square with `tags`."""
    if _is_impassable(tags) or tags.get("route") == "ferry":
        return Access.FORBIDDEN
    has_sidewalk = any(
        key.startswith("sidewalk") and value in ("yes", "both", "left", "right") for key, value in tags.items()
    )
    is_walkway = tags.get("man_made") == "pier" or _WALKWAY_PATTERN.fullmatch(tags["highway"])
    if has_sidewalk or (is_walkway and tags.get("motorroad") != "yes"):
        return _resolve_access(tags, Access.PUBLIC)
    # The type of road implies `foot=no`, which is more specific than `access`.
    return _resolve_access({key: value for key, value in tags.items() if "access" not in key}, Access.FORBIDDEN)


def get_barrier_access(tags: Tags) -> Access:
    """Return the access through the node with `tags`."""
    default = Access.FORBIDDEN if tags.get("barrier") in _SOLID_BARRIERS else Access.PUBLIC
    locked_access = _summarize_rules(Access.PUBLIC, _list_rules(tags, "locked", _ACCESS_BY_LOCKED_VALUE))
    return max(locked_access, _resolve_access(tags, default))


def get_ferry_access(tags: Tags) -> Access:
    """Return the access of the ferry with `tags`. Anyone can be its customer, but nobody else boards a private one."""
    if _is_impassable(tags):
        return Access.FORBIDDEN
    passenger_tags = {key: value.replace("customers", "yes") for key, value in tags.items()}
    access = _resolve_access(passenger_tags, Access.PUBLIC)
    return Access.FORBIDDEN if access == Access.PRIVATE else access


def _is_impassable(tags: Tags) -> bool:
    return any(
        re.fullmatch(_IMPASSABLE_TAGS[key], value)
        for key in tags.keys() & _IMPASSABLE_TAGS.keys()
        for value in _split_values(tags[key])
    )


def _resolve_access(tags: Tags, default: Access) -> Access:
    """Return the access that `tags` give, or `default`.

    Each of `access`, `access:conditional`, `foot` and `foot:conditional` overrides those before it.
    """
    rules = [rule for key, levels in _ACCESS_BY_KEY_AND_VALUE.items() for rule in _list_rules(tags, key, levels)]
    access = _summarize_rules(default, rules)
    # The hours of a market or a shop on a square are not those of the square.
    if "opening_hours" in tags and tags.keys().isdisjoint(("amenity", "shop", "tourism")):
        is_open = sample_hours(tags["opening_hours"])
        if is_open is not None:
            access = max(access, _summarize_rules(access, [*rules, (Access.PRIVATE, ~is_open)]))
    is_seasonal = tags.get("seasonal", "no") != "no" or tags.get("tidal") == "yes"
    return max(access, Access.PART_TIME if is_seasonal else Access.PUBLIC)


def _list_rules(tags: Tags, key: str, access_by_value: Mapping[str, Access]) -> list[_Rule]:
    """Return the rules of `key` and its conditional form. The most permissive value of a list applies."""
    rules = []
    for values, applies in [(tags.get(key, ""), None), *parse_restrictions(tags.get(f"{key}:conditional", ""))]:
        if levels := [access_by_value[value] for value in _split_values(values) if value in access_by_value]:
            rules.append((min(levels), applies))
    return rules


def _summarize_rules(default: Access, rules: list[_Rule]) -> Access:
    """Return the access over all sampled times, at each of which the last of `rules` that applies is in force."""
    if not rules or rules[-1][1] is None:
        return rules[-1][0] if rules else default
    samples = np.full(SAMPLE_COUNT, default.value)
    for access, applies in rules:
        samples[... if applies is None else applies] = access.value
    public_share = np.mean(samples == Access.PUBLIC.value)
    return Access.PART_TIME if 0 < public_share < _MIN_PUBLIC_SHARE else Access(samples.min())


def _split_values(text: str) -> list[str]:
    return [value.strip() for value in text.split(";")]
