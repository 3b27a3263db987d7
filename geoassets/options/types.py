"""The types of option values. `cli/options.py` and `server/arguments.py` map each alias to their own input type."""

from collections.abc import Iterable, Sequence
from datetime import time

type PlaceOrCoordinates = str | int | tuple[float, float]
"""A place's id or name, or `(lat, lon)` in degrees."""
type PlaceIdsOrNames = str | int | Iterable[str | int]
"""Place ids or names, in a list or separated by commas."""
type Interests = str | Iterable[str]
"""Kinds, categories or tags, in a list or separated by commas."""
type DayHours = str | Sequence[str | float | time]
"""The start and end of a day, such as "9:00-18:00" or `(9, 18)`."""

SKY_VALUES = ("sunny", "cloudy", "rainy", "snowy", "foggy")
