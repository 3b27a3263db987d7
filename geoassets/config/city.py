"""City-wide settings: name, region and time zone."""

from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, field_validator

from geoassets.common.errors import UserError, format_suggestions
from geoassets.config.section import Section


def validate_timezone(name: str | None) -> str | None:
    """Return the IANA key of the time zone `name`, or `name` if it is empty. Raise `UserError` if it is unknown."""
    try:
        return name and ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise UserError(f"Unknown time zone {name!r}.{format_suggestions(str(name), available_timezones())}") from None


class CityNameSettings(Section):
    """The city's display name."""

    key = "name"
    shorthand = "text"

    text: str | None = Field(
        None, description="The name shown in tables and reports. Defaults to the name of the city's folder."
    )


class RegionSettings(Section):
    """The country or region whose public holidays apply to opening hours."""

    key = "region"
    shorthand = "code"

    code: str | None = Field(
        None, description="An ISO 3166 code, such as FR or DE-BY. Inferred from the coordinates by default."
    )

    @field_validator("code")
    @classmethod
    def _validate_code(cls, code: str | None) -> str | None:
        if code is None:
            return None
        import pycountry

        if not (pycountry.subdivisions.get(code=code) or pycountry.countries.get(alpha_2=code)):
            raise UserError(f"Invalid code {code!r}: expected an ISO 3166 country or region code, such as FR or DE-BY.")
        return code.upper()


class TimezoneSettings(Section):
    """The city's local time zone."""

    key = "timezone"
    shorthand = "name"

    name: str | None = Field(None, description="An IANA time zone. Inferred from the coordinates by default.")

    _validate_timezone = field_validator("name")(validate_timezone)
