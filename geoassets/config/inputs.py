"""Settings for reading the input files."""

import codecs
from typing import Literal

from pydantic import Field, field_validator

from geoassets.config.city import validate_timezone
from geoassets.config.section import Section

ColumnMapping = dict[str, str | list[str]]
_WINDOWS_SUPERSET_BY_ENCODING = {
    "shift_jis": "cp932",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
}
"""The supersets of standard encodings that Excel writes under the standard names."""


class FileSettings(Section):
    """Settings common to all tabular inputs."""

    columns: ColumnMapping = Field(
        {},
        description="Maps a column to its header in the file, if that is not a known alias. Write a nested field as "
        'a dotted path. For a list of headers, the first non-empty value is used. "" marks the column as absent.',
    )
    header: list[str] = Field([], description='The column names of a file without a header row. "" skips a column.')
    units: dict[str, str] = Field(
        {}, description="The unit or time zone of a column. Overrides the one that the file declares."
    )
    encoding: str | None = Field(
        None,
        description="The text encoding, such as cp1252. Defaults to UTF-8, or to the encoding that a byte order mark "
        "indicates.",
    )
    sheet: str | None = Field(None, description="The worksheet or layer to read, if several match.")

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            return name and _WINDOWS_SUPERSET_BY_ENCODING.get(codec := codecs.lookup(name).name, codec)
        except LookupError:
            raise ValueError(f"Unknown encoding {name!r}. Try cp1252, latin-1, shift_jis or utf-16.") from None


class DatedFileSettings(FileSettings):
    """Settings of inputs that contain dates."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None,
        description="The field order of ambiguous dates such as 03/04/12, if it cannot be inferred from the input's "
        "other dates.",
    )
    epoch_zone: str | None = Field(
        None,
        description="The time zone for converting Unix times to local time. Defaults to Australia/Melbourne for "
        "files with Lim's or Chen's headers, and otherwise to the city's time zone.",
    )

    _validate_timezone = field_validator("epoch_zone")(validate_timezone)


class PeopleFileSettings(DatedFileSettings):
    """Settings of inputs whose rows belong to users."""

    user: str | None = Field(None, description="The user id for rows without one, as in a single user's export.")
    folders: Literal["auto", "users", "albums"] = Field(
        "auto",
        description="How to interpret the input's subdirectories if its files have no user id: one per user, or one "
        "user's albums. auto treats them as users unless their names, artists or cameras indicate albums.",
    )


class PhotoFileSettings(PeopleFileSettings):
    """The `photos` input."""

    key = "photos"
    paper = {"min_accuracy": 16}

    min_accuracy: int = Field(
        12, ge=1, le=16, description="Photos below this Flickr accuracy level are rejected; 11 is city level."
    )


class VisitFileSettings(PeopleFileSettings):
    """The `visits` input."""

    key = "visits"

    min_rating: float | None = Field(
        None, description="If the rows have a rating, those below this are rejected. Defaults to 3 for Yelp's reviews."
    )
    visit_types: list[str] = Field(
        [],
        description="The values of the column event_type that are visits; rows with another value are rejected. By "
        "default, common types such as visit, check_in, impression and save are recognised.",
    )


class PoiFileSettings(FileSettings):
    """The `pois` input."""

    key = "pois"


class NewPoiFileSettings(FileSettings):
    """The `new_pois` input."""

    key = "new_pois"


class PlaceEditFileSettings(FileSettings):
    """The `place_edits` input."""

    key = "place_edits"


class ExcludedUserFileSettings(FileSettings):
    """The `excluded_users` input."""

    key = "excluded_users"


class TravelTimeFileSettings(FileSettings):
    """The `travel_times` input."""

    key = "travel_times"


class WeatherSettings(DatedFileSettings):
    """The `weather` input."""

    key = "weather"
    shorthand = "source"

    source: Literal["file", "open-meteo"] = Field(
        "file",
        description="file reads the input files; open-meteo fetches the weather, sending the city's position and "
        "visit dates to that service.",
    )
    url: str = Field("https://archive-api.open-meteo.com/v1/archive", description="The Open-Meteo API URL.")


class GeocoderSettings(Section):
    """Geocoding of places that have a name or address but no position."""

    key = "geocoder"
    shorthand = "service"

    service: str | None = Field(None, description="A geopy service, such as nominatim. If unset, no requests are sent.")
    area: str | None = Field(None, description="Text appended to each query. Defaults to the city's name.")
    domain: str | None = Field(None, description="A custom host for the service, such as a self-hosted instance.")
    scheme: Literal["https", "http"] = Field("https", description="The URL scheme of the requests.")
    api_key_variable: str | None = Field(None, description="The environment variable that holds the API key.")
    delay_seconds: float = Field(
        1.0,
        ge=0,
        description="The delay between requests. Unless domain is set, the minimum is 1, or 15 for nominatim.",
    )
