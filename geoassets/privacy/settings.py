"""Which settings may be shown outside the data directory."""

from typing import Any, Literal, get_origin

from geoassets.common.urls import has_credentials
from geoassets.config.maps import TileSettings
from geoassets.config.section import Section, Settings

_PUBLIC_TEXT_FIELDS = {"text", "name", "code", "service", "encoding", "epoch_zone", "date_order", "device"}
"""The free-text settings that are never redacted.

Any other may be a URL with a key, a host with a password, or a user's id.
"""


def redact_settings(settings: Settings) -> dict[str, dict[str, Any]]:
    """Return all settings as JSON values by section, with `(redacted)` for free text that the user has set."""
    return {key: _redact_section(section) for key, section in settings.by_key.items()}


def _redact_section(section: Section) -> dict[str, Any]:
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        is_free_text = isinstance(values[name], str) and get_origin(field.annotation) is not Literal
        if is_free_text and values[name] != field.default and name not in _PUBLIC_TEXT_FIELDS:
            values[name] = "(redacted)"
    return values


def is_tile_url_withheld(tiles: TileSettings) -> bool:
    """Return whether the tile URL holds a credential and `tiles.is_key_public` is false."""
    return has_credentials(tiles.url) and not tiles.is_key_public
