"""The local times of dawn, sunrise, sunset and dusk.

The `opening_hours` library computes them only after its own time zone lookup, which takes 0.7 s.
"""

from datetime import date
from math import acos, asin, cos, degrees, radians, sin

_ALTITUDE_DEGREES = {"dawn": -6.0, "sunrise": -0.833, "sunset": -0.833, "dusk": -6.0}
"""The altitude of the sun's centre at each event. Dawn and dusk are those of civil twilight."""
_EPOCH = date(2000, 1, 1)
_OBLIQUITY = radians(23.44)
_MINUTES_PER_DEGREE = 4


def compute_solar_minute(event: str, day: date, lat: float, lon: float, utc_offset_minutes: float) -> int:
    """Return the time of `event` on `day` at (`lat`, `lon`), in minutes since local midnight.

    If the sun stays below the event's altitude all day, the result is solar noon; if it stays above, solar midnight.
    """
    mean_noon_minute = (720 - _MINUTES_PER_DEGREE * lon + utc_offset_minutes) % 1440
    elapsed_days = (day - _EPOCH).days + (mean_noon_minute - utc_offset_minutes - 720) / 1440
    mean_anomaly = radians(357.529 + 0.98560028 * elapsed_days)
    centre_degrees = 1.915 * sin(mean_anomaly) + 0.02 * sin(2 * mean_anomaly)
    ecliptic_longitude = radians(280.459 + 0.98564736 * elapsed_days + centre_degrees)
    noon_minute = mean_noon_minute + _MINUTES_PER_DEGREE * (centre_degrees - 2.466 * sin(2 * ecliptic_longitude))
    declination, latitude = asin(sin(_OBLIQUITY) * sin(ecliptic_longitude)), radians(lat)
    cos_hour_angle = (sin(radians(_ALTITUDE_DEGREES[event])) - sin(latitude) * sin(declination)) / (
        cos(latitude) * cos(declination)
    )
    half_day_minutes = _MINUTES_PER_DEGREE * degrees(acos(min(max(cos_hour_angle, -1), 1)))
    return round(noon_minute - half_day_minutes if event in ("dawn", "sunrise") else noon_minute + half_day_minutes)
