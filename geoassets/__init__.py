"""Places, trips, recommendations and itineraries from a city's geotagged photos or check-ins."""

import os
from typing import TYPE_CHECKING

from geoassets.common.errors import NoEffectWarning, UserError

if TYPE_CHECKING:
    from geoassets.api import Project

__all__ = ["NoEffectWarning", "UserError", "open"]


def open(path: str | os.PathLike[str] | None = None) -> "Project":
    """Return the project in the data directory `path`, which defaults to `GEOASSETS_DATA` and then to `./data`."""
    from geoassets.api import Project
    from geoassets.storage.data_directory import DataDirectory

    return Project(DataDirectory.from_path(path))
