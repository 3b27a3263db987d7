"""The Dagster code location. `build` returns the same definitions for another deployment."""

from geoassets.defs.code_location import build

__all__ = ["build", "defs"]

defs = build()
