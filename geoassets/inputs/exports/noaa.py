"""Infer the units of the daily summaries from NOAA, the US weather agency. The files declare no units."""

import polars as pl

from geoassets.common.errors import UserError
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.parsing.units import TEMPERATURE_COLUMNS


def infer_noaa_units(rows: FileRows) -> None:
    """Replace the placeholder `noaa` in `rows.units`. Inches have two decimals, and degrees Celsius have one."""
    columns = [column for column, unit in rows.units.items() if unit == "noaa" and rows.has_values(column)]
    if not columns:
        return
    has_decimal_temperatures = pl.any_horizontal(pl.col(TEMPERATURE_COLUMNS).str.contains(r"[.,]\d").any())
    has_two_decimal_precipitation = pl.col("precipitation_mm").str.contains(r"[.,]\d\d").any()
    is_imperial, is_metric = rows.frame.select(has_two_decimal_precipitation, has_decimal_temperatures).row(0)
    if is_imperial == is_metric:
        example = ", ".join(f'{column} = "{"F" if column in TEMPERATURE_COLUMNS else "inch"}"' for column in columns)
        raise UserError(
            f"{rows.file} is a NOAA export, which does not declare whether its units are metric or imperial. "
            f"Set them in city.toml under [weather.units], such as {example}."
        )
    temperature_unit, length_unit = ("F", "in") if is_imperial else ("C", "mm")
    rows.units |= {column: temperature_unit if column in TEMPERATURE_COLUMNS else length_unit for column in columns}
