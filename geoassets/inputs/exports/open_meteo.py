"""Handle the special cases of the JSON and CSV files that Open-Meteo exports."""

from collections.abc import Sequence
from typing import Any


def convert_open_meteo_to_records(response: Any) -> list[dict[str, Any]] | None:
    """Return the columns of a JSON `response` as records, or None if it is not Open-Meteo's.

    Each key includes the column's unit. The unit of `time` is its offset from UTC.
    """
    if not isinstance(response, dict):
        return None
    for resolution in ("hourly", "daily"):
        if isinstance(series := response.get(resolution), dict) and "time" in series:
            units = response.get(f"{resolution}_units", {}) | {
                "time": f"{response['utc_offset_seconds']} s" if "utc_offset_seconds" in response else ""
            }
            names = [f"{name} ({units.get(name, '')})" for name in series]
            return [dict(zip(names, row, strict=False)) for row in zip(*series.values(), strict=False)]
    return None


def parse_preamble_units(rows: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return the UTC offset in the two `rows` above a CSV header as the unit of `date`; empty if there is none."""
    if len(rows) < 2:
        return {}
    offset_seconds = dict(zip(rows[0], rows[1], strict=False)).get("utc_offset_seconds")
    return {"date": f"{offset_seconds} s"} if offset_seconds else {}
