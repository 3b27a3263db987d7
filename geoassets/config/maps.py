"""Settings of the map extract and the tile provider."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from geoassets.common.credit import OSM_CREDIT, OSM_LICENCE_URL
from geoassets.config.section import Section


class MapSourceSettings(Section):
    """The OpenStreetMap extract."""

    key = "map"
    shorthand = "source"

    source: Literal["file", "overpass"] = Field(
        "file",
        description="file reads an extract in the city's folder; overpass sends the city's bounding box to that "
        "service, and caches the response for 30 days.",
    )
    url: str = Field("https://overpass-api.de/api/interpreter", description="The Overpass API URL.")


class TileSettings(Section):
    """The optional online base map of the report and the planning page."""

    key = "tiles"
    shorthand = "url"

    url: str = Field(
        "https://tile.openstreetmap.org/{z}/{x}/{y}.png",
        description="The URL template of 256-pixel raster tiles. If set, the page shows them by default.",
    )
    credit: str | None = Field(
        None, description="The provider's attribution text. Required for any provider but the default."
    )
    is_key_public: bool = Field(
        False,
        description="Whether an API key in url may be exposed to the page's readers. If false, a url with a key is "
        "not used.",
    )
    max_zoom: int = Field(19, ge=0, le=24, description="The provider's maximum zoom level.")

    @property
    def is_openstreetmap(self) -> bool:
        """Whether `url` is on an openstreetmap.org host."""
        return f".{urlsplit(self.url).hostname}".endswith(".openstreetmap.org")

    @model_validator(mode="after")
    def _validate_url_and_credit(self) -> Self:
        if not self.url.startswith(("https://", "http://")) or not all(f"{{{part}}}" in self.url for part in "zxy"):
            raise ValueError("url must be an HTTP(S) template such as https://tiles.example.org/{z}/{x}/{y}.png.")
        if not (self.credit or self.is_openstreetmap):
            raise ValueError('credit is required for this provider. Under [tiles], set url and credit = "© …".')
        return self

    def to_page_config(self) -> dict[str, object]:
        """Return the tile settings that the web pages' JavaScript reads.

        `needs_referrer` is there because OpenStreetMap's tile policy requires a referrer, which a page opened from a
        file cannot send.
        """
        return {
            "url": self.url.replace("{s}", "a").replace("{r}", ""),
            "credit": (self.credit or OSM_CREDIT, OSM_LICENCE_URL if self.is_openstreetmap else None),
            "max_zoom": self.max_zoom,
            "is_on": "url" in self.model_fields_set,
            "needs_referrer": self.is_openstreetmap,
        }
