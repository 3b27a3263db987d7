"""The file system locations that a pipeline step may access."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Workspace:
    """A city's directories and declared input files, as passed to a step."""

    input_directory: Path
    """The city's input directory, which steps must not modify."""
    file_hashes: Mapping[str, str]
    """The content hash of each declared input file, by path relative to `input_directory`, in a fixed order."""
    cache_directory: Path
    """A directory shared by all cities and processes. Its content can be recomputed."""
    history_directory: Path
    """A directory for state that cannot be recomputed. It is preserved when the city is renamed."""
