"""Parsing of locations in user input."""

import re


def parse_point(text: str) -> str | tuple[float, float]:
    """Return `(lat, lon)` if `text` is a coordinate pair; otherwise return `text`, as a place id or name."""
    match = re.fullmatch(r"[\s(]*(-?\d+\.\d+)\s*,\s*(-?\d+(?:\.\d+)?)[\s)]*", text)
    return (float(match[1]), float(match[2])) if match else text
