"""Paths of resource files, which are at the repository root in a checkout and under `bundled/` in the wheel."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_RESOURCE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "bundled" if (_PACKAGE_DIRECTORY / "bundled").is_dir() else _PACKAGE_DIRECTORY.parent
)

SQL_DIRECTORY = _RESOURCE_DIRECTORY / "sql"
WORKSPACE_YAML = _RESOURCE_DIRECTORY / "workspace.yaml"
DAGSTER_YAML = _RESOURCE_DIRECTORY / "dagster.yaml"
