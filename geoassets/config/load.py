"""Loading and validation of `city.toml`."""

import importlib
import pkgutil
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from geoassets import config
from geoassets.common.errors import UserError, format_suggestions
from geoassets.config.section import Section, Settings

SETTINGS_FILE_NAME = "city.toml"
PRESETS = ("default", "paper")


@cache
def get_section_classes() -> dict[str, type[Section]]:
    """Return every `Section` class that this package declares, by key."""
    for module in pkgutil.iter_modules(config.__path__):
        importlib.import_module(f"{config.__name__}.{module.name}")
    return {section.key: section for section in _iter_subclasses(Section) if "key" in vars(section)}


def _iter_subclasses(base: type[Section]) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from _iter_subclasses(section)


def load_settings(city_directory: Path) -> Settings:
    """Return the settings in `city_directory`, or the defaults if it has no `city.toml`."""
    path = min(
        city_directory.glob("[cC][iI][tT][yY].[tT][oO][mM][lL]"),
        key=lambda candidate: candidate.name != SETTINGS_FILE_NAME,
        default=city_directory / SETTINGS_FILE_NAME,
    )
    try:
        return parse_settings(tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.exists() else {})
    except UnicodeDecodeError:
        raise UserError(f"{SETTINGS_FILE_NAME} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f'{SETTINGS_FILE_NAME}: {error}. Write each setting as key = "text" or key = 12.') from None


def parse_settings(raw_values: dict[str, Any]) -> Settings:
    """Return validated settings from the parsed TOML `raw_values`. Raise `UserError` for an invalid one."""
    raw_values = dict(raw_values)
    if "time_zone" in raw_values:
        raw_values["timezone"] = raw_values.pop("time_zone")
    preset = raw_values.pop("preset", "default")
    if preset not in PRESETS:
        raise UserError(f'{SETTINGS_FILE_NAME}: invalid preset={preset!r}: expected "default" or "paper".')
    if unknown_keys := raw_values.keys() - get_section_classes().keys():
        key = min(unknown_keys)
        raise _build_unknown_key_error(key, key, [*get_section_classes(), "preset"])
    return Settings.from_sections(
        _parse_section(section, raw_values.get(key, {}), preset) for key, section in get_section_classes().items()
    )


def _parse_section(section: type[Section], raw_values: Any, preset: str) -> Section:
    if not isinstance(raw_values, dict):
        if section.shorthand is None:
            raise UserError(
                f"{SETTINGS_FILE_NAME}: {section.key} must be a table. Put its settings under [{section.key}]."
            )
        raw_values = {section.shorthand: raw_values}
    if unknown_keys := raw_values.keys() - section.model_fields.keys():
        key = min(unknown_keys)
        raise _build_unknown_key_error(f"{section.key}.{key}", key, list(section.model_fields))
    try:
        return section.model_validate((section.paper if preset == "paper" else {}) | raw_values)
    except ValidationError as error:
        first_error = error.errors()[0]
        setting_path = ".".join(str(part) for part in (section.key, *first_error["loc"]) if part != section.shorthand)
        raise UserError(
            f"{SETTINGS_FILE_NAME}: {setting_path}: {first_error['msg'].removeprefix('Value error, ')}"
        ) from None


def _build_unknown_key_error(path: str, key: str, valid_keys: list[str]) -> UserError:
    sections_with_key = [f"[{name}]" for name, section in get_section_classes().items() if key in section.model_fields]
    if key == "preset" or key in get_section_classes():
        hint = " Put it above the first [table]."
    elif sections_with_key:
        hint = f" It belongs under {' or '.join(sections_with_key)}."
    else:
        hint = format_suggestions(key, valid_keys) or f" Valid keys: {', '.join(sorted(valid_keys))}."
    return UserError(f"{SETTINGS_FILE_NAME}: unknown setting {path}.{hint}")
