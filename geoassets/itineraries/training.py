"""Training of the itinerary models.

This module imports nothing from `plans`, so that a change to serving code causes no retraining.
"""

import numpy as np
import polars as pl

from geoassets.common.output import StepOutput
from geoassets.itineraries.methods.default import DefaultPlanner
from geoassets.itineraries.methods.default_features import Feature
from geoassets.itineraries.methods.markov import compute_transition_probabilities
from geoassets.itineraries.trips import MAX_DENSE_POIS, Trips
from geoassets.schemas.itineraries import ItineraryModels

_MAX_TRANSITIONS_PER_POI = 200


def build_transition_table(trips: Trips) -> pl.DataFrame:
    """Return each POI's most probable successors, at most `_MAX_TRANSITIONS_PER_POI`.

    With more than `MAX_DENSE_POIS` POIs, only the transitions observed in `trips` are considered.
    """
    is_seen = trips.stop_counts > 0
    poi_count = trips.place_count
    observed_pair_codes, observed_counts = np.unique(trips.steps[0] * poi_count + trips.steps[1], return_counts=True)
    pair_codes = observed_pair_codes if poi_count > MAX_DENSE_POIS else np.flatnonzero(is_seen & is_seen[:, None])
    sources, targets = np.divmod(pair_codes, max(poi_count, 1))
    trip_counts = np.zeros(len(pair_codes), dtype=np.int64)
    trip_counts[np.searchsorted(pair_codes, observed_pair_codes)] = observed_counts
    table = pl.DataFrame({"source": sources, "target": targets, "trips": trip_counts}).with_columns(
        probability=np.minimum(compute_transition_probabilities(trips, sources, targets), 1)
    )
    table = (
        table.filter(pl.col("probability") > 0)
        .sort("source", "probability", descending=[False, True], maintain_order=True)
        .filter(pl.int_range(pl.len()).over("source") < _MAX_TRANSITIONS_PER_POI)
    )
    poi_ids = trips.atlas.pois["poi_id"]
    id_columns = (
        poi_ids.gather(table["source"]).alias("from_poi_id"),
        poi_ids.gather(table["target"]).alias("to_poi_id"),
    )
    return table.select(*id_columns, "probability", "trips")


def train_planner(trips: Trips) -> StepOutput:
    """Return the default planner fitted on `trips`: a table of its weights, and `DefaultPlanner.to_arrays`."""
    if not len(trips.places):
        return StepOutput(ItineraryModels.create_empty_frame())
    planner = DefaultPlanner().fit(trips)
    rows = [
        (method, feature.label, *weights[:, feature])
        for method, weights in zip(("default_anonymous", "default"), planner.weights, strict=True)
        for feature in Feature
    ]
    return StepOutput(pl.DataFrame(rows, ItineraryModels.get_polars_schema(), orient="row"), arrays=planner.to_arrays())
