"""The column subsets of the table `pois` (points of interest) that steps depend on.

No model reads place names or opening hours, so editing them retrains nothing.
"""

from typing import Annotated

import polars as pl

from geoassets.common.output import ColumnSelection

PoiIds = Annotated[pl.DataFrame, ColumnSelection("poi_id", "merged_ids")]
"""Each place's id, and the ids of the places that were merged into it."""
PoiPositions = Annotated[pl.DataFrame, ColumnSelection("poi_id", "lat", "lon")]
PoiVisibility = Annotated[pl.DataFrame, ColumnSelection("poi_id", "lat", "lon", "withheld_reason")]
"""Each place's position, and the reason why it is withheld from shared outputs, if any."""
PoiContent = Annotated[pl.DataFrame, ColumnSelection("poi_id", "lat", "lon", "category", "tags", "source")]
"""The columns that the recommenders and the planners are trained on."""
