"""The base class of settings sections, and the container of a city's settings."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """One table of `city.toml`. A field's description is its entry in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    key: ClassVar[str]
    """The table's name."""
    shorthand: ClassVar[str | None] = None
    """The field that `key = "value"` sets."""
    paper: ClassVar[dict[str, Any]] = {}
    """The defaults under `preset = "paper"`."""


@dataclass(frozen=True, eq=False)
class Settings:
    """Sections indexed by class, as in `settings[TimezoneSettings].name`. A missing section has its defaults."""

    by_key: dict[str, Section]

    @classmethod
    def from_sections(cls, sections: Iterable[Section]) -> "Settings":
        """Return settings that consist of `sections`."""
        return cls({section.key: section for section in sections})

    def __getitem__[S: Section](self, section: type[S]) -> S:
        return cast(S, self.by_key.get(section.key) or section())

    def replace_section(self, section: Section) -> "Settings":
        """Return a copy in which `section` replaces the section with the same key."""
        return Settings(self.by_key | {section.key: section})


DEFAULT_SETTINGS = Settings({})
