"""The opening hours that are assumed for a place that states none. The values are this project's own estimates."""

from typing import NamedTuple

ALWAYS_OPEN = "24/7"


class DefaultHours(NamedTuple):
    """The assumed hours of one kind of place, as OpenStreetMap expressions of one rule."""

    usual: str
    """The hours in which a plan may schedule a visit."""
    widest: str | None = None
    """The hours outside which such a place is taken to be closed, if they are longer than `usual`."""
    has_entrance: bool = True
    """Whether a visit means going inside, so that the traveller should check the hours."""


_OUTDOORS = DefaultHours("07:00-22:00", ALWAYS_OPEN, has_entrance=False)
DEFAULT_HOURS: dict[str | None, DefaultHours] = {
    "museum": DefaultHours("10:00-17:00", "09:00-18:00"),
    "castle": DefaultHours("09:30-17:30", "09:00-18:00"),
    "zoo": DefaultHours("09:30-17:30", "09:00-18:00"),
    "ruin": DefaultHours("09:00-18:00"),
    "church": DefaultHours("09:00-18:00"),
    "synagogue": DefaultHours("10:00-17:00", "09:00-18:00"),
    "temple": DefaultHours("09:00-17:00", "09:00-18:00"),
    "mosque": DefaultHours("09:00-18:00", "05:00-22:00"),
    "tower": DefaultHours("10:00-20:00", "09:00-22:00"),
    "amusement": DefaultHours("10:00-20:00", "09:00-24:00"),
    "theatre": DefaultHours("09:00-22:00", "09:00-24:00"),
    "sport": DefaultHours("09:00-20:00", "06:00-23:00"),
    "shopping": DefaultHours("10:00-19:00", "07:00-22:00"),
    "food": DefaultHours("10:00-22:00", "06:00-02:00"),
    "park": DefaultHours("08:00-20:00", "06:00-23:00"),
    "beach": _OUTDOORS._replace(usual="08:00-20:00"),
    **dict.fromkeys(("viewpoint", "square", "monument", "bridge"), _OUTDOORS),
    # These kinds are viewed from outside or from the lobby.
    **dict.fromkeys(("campus", "building", "station", "hotel", "office", "home", "parking"), _OUTDOORS),
    None: DefaultHours("09:00-20:00", ALWAYS_OPEN),
}
