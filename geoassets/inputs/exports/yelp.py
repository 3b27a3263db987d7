"""Describe the businesses, reviews and tips of the Yelp Open Dataset."""

from collections.abc import Mapping

import polars as pl

from geoassets.inputs.exports.export_format import PLACE_INPUTS, ExportFormat

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_PREFERRED_CATEGORIES = (
    *("Zoos", "Aquariums", "Amusement Parks", "Museums", "Art Galleries", "Churches", "Botanical Gardens", "Beaches"),
    *("Parks", "Landmarks & Historical Buildings", "Hotels", "Performing Arts", "Cinema", "Stadiums & Arenas"),
    *("Restaurants", "Bars", "Food", "Nightlife", "Shopping"),
)
"""Yelp lists a business's categories in no order, so the first of these that it has becomes its category."""
_MIN_STARS = 3
"""Of five. A review with fewer is evidence against the place."""


def _select_category(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    categories = cells["categories"].str.extract_all(r"[^,;\s][^,;]*")
    preferred = (pl.when(categories.list.contains(name)).then(pl.lit(name)) for name in _PREFERRED_CATEGORIES)
    return pl.coalesce(*preferred, categories.list.first())


def _convert_hours(cells: Mapping[str, pl.Expr]) -> pl.Expr:
    """Return hours such as `{"Monday": "9:0-17:30"}` in OpenStreetMap's syntax. `0:0-0:0` is the whole day."""
    no_text = pl.lit(None, pl.String)
    rules = []
    for weekday in _WEEKDAYS:
        from_mapping_text = cells.get("hours", no_text).str.extract(rf"{weekday}\W+([\d:-]+)")
        span = pl.coalesce(cells.get(f"hours{weekday.lower()}", no_text), from_mapping_text)
        rules.append(f"{weekday[:2]} " + span.str.replace_all(r"\b(\d)\b", "0$1").str.replace("-00:00$", "-24:00"))
    # After a semicolon, a day's rule would cancel the hours that the previous day has past midnight.
    expression = pl.concat_str(rules, separator=", ", ignore_nulls=True)
    return pl.when(expression != "").then(expression)


YELP_FORMATS = {
    "Yelp's businesses": ExportFormat(
        PLACE_INPUTS,
        {
            "columns": {
                "category": "categories",
                "tags": "categories",
                "opening_hours": ["hours", *(f"hours.{weekday}" for weekday in _WEEKDAYS)],
            }
        },
        "businessid isopen|reviewcount categories",
        converters={
            "category": _select_category,
            "tags": lambda cells: cells["categories"] + ",",
            "opening_hours": _convert_hours,
        },
    ),
    "Yelp's reviews and tips": ExportFormat(
        "visits",
        {"columns": {"arrived_at": "date", "trajectory_id": ""}, "min_rating": _MIN_STARS},
        "businessid userid date reviewid|complimentcount",
        # The time of day is that of writing, and would chain a person's reviews into false trajectories.
        converters={"arrived_at": lambda cells: cells["date"].str.replace(r"[ T]\d\d?:\d\d.*", "")},
    ),
}
