"""Migration of data that earlier releases stored. No other module knows their formats.

Tables are upgraded as they are read, models once on first use, and manifests before the first write.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from geoassets.common.errors import UserError
from geoassets.common.files import read_json, write_atomically, write_text_atomically
from geoassets.common.hashes import hash_values

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from geoassets.common.output import CityTables, StepOutput

type Arrays = Mapping[str, np.ndarray]

TABLES_ABSENT_IN_OLD_STORES = ("streets", "travel_times", "photo_months", "map_layers", "day_plans")
"""Tables that earlier releases did not store. Serving treats them as empty until the city is refreshed."""


def upgrade_table(
    name: str, table: "pl.LazyFrame", scan_table: "Callable[[str], pl.LazyFrame]", input_directory: Path
) -> "pl.LazyFrame":
    """Return `table` with the columns of the current schema of `name`. `scan_table` reads the city's other tables."""
    import polars as pl

    if name == "cities" and "region" not in table.collect_schema():
        return table.with_columns(timezone=pl.lit(None, pl.String), region=pl.lit(None, pl.String))
    if name in ("pois", "new_pois") and "withheld_reason" not in table.collect_schema():
        visits = scan_table("visits") if name == "pois" else None
        return _upgrade_places(table.collect(), visits, input_directory).lazy()
    if name in ("photos", "pictures", "new_poi_pictures") and "licence" not in table.collect_schema():
        return table.with_columns(**dict.fromkeys(("licence", "owner_name", "page_url"), pl.lit(None, pl.String)))
    if name == "map_objects" and "cut_ends" not in table.collect_schema():
        return table.with_columns(cut_ends=pl.lit(None, pl.Binary), way_ids=pl.lit(None, pl.List(pl.String)))
    if name in ("rejected_rows", "unused_edits") and "reason_code" not in table.collect_schema():
        return table.with_columns(reason_code=pl.lit(None, pl.String))
    return table


def _upgrade_places(places: "pl.DataFrame", visits: "pl.LazyFrame | None", input_directory: Path) -> "pl.DataFrame":
    """Return `places` with the current columns. `visits` is None for the table `new_pois`."""
    import polars as pl

    from geoassets.config.inputs import GeocoderSettings
    from geoassets.config.load import load_settings
    from geoassets.maps.kinds import resolve_place_kind
    from geoassets.privacy.places import add_withheld_reasons

    if "hidden" not in places:
        kinds = [resolve_place_kind(*row) for row in places.select("category", "name").iter_rows()]
        places = places.with_columns(kind=pl.Series(kinds, dtype=pl.String), hidden=False)
        if visits is not None:
            places = places.with_columns(osm_id=pl.lit(None, pl.String), merged_ids=pl.lit([], pl.List(pl.String)))
    # Earlier releases did not record which positions were geocoded, so all are attributed to the geocoder.
    geocoder_service = None
    with suppress(UserError):
        geocoder_service = load_settings(input_directory)[GeocoderSettings].service
    return add_withheld_reasons(
        places.with_columns(geocoder=pl.lit(geocoder_service, pl.String).str.to_lowercase()), visits
    )


def upgrade_model(name: str, model: "StepOutput", path: Path, city: "CityTables") -> "Arrays":
    """Return the arrays of `model`, the output of asset `name` that is stored at `path`, in the current format.

    Upgraded arrays are cached next to `path`. No manifest refers to the cache file, so the city's next refresh deletes
    it together with `path`.
    """
    import numpy as np
    from safetensors import SafetensorError
    from safetensors.numpy import load_file, save

    if name == "recommender_models" and "cnnmf/factors" not in model.arrays:
        upgrade = _refit_rankers
    elif name == "itinerary_models" and "pair_starts" not in model.arrays:
        upgrade = _recompute_trip_counts
    else:
        return model.arrays
    upgraded_path = path.with_suffix(".format-2.safetensors")
    with suppress(FileNotFoundError, SafetensorError):
        return load_file(upgraded_path)
    arrays = {key: np.asarray(array, order="C") for key, array in upgrade(model, city).items()}
    with suppress(OSError):  # The data directory may be read-only.
        with write_atomically(upgraded_path) as temporary_path:
            temporary_path.write_bytes(save(arrays))
        if not path.exists():  # A concurrent refresh has deleted this version of the city.
            upgraded_path.unlink()
    return arrays


def _refit_rankers(model: "StepOutput", city: "CityTables") -> "Arrays":
    """Return current rankers fitted on the factors of a format 1 model, whose ranker used different features."""
    from geoassets.config.section import DEFAULT_SETTINGS
    from geoassets.recommend.dataset import Dataset
    from geoassets.recommend.methods.cnnmf import Cnnmf
    from geoassets.recommend.methods.two_stage import fit_ranker_stage

    visits, pois, contexts = map(city.read_table, ("visits", "pois", "visit_contexts"))
    dataset = Dataset.from_tables(visits, pois, contexts, city.read_output("picture_features"))
    cnnmf = Cnnmf.from_arrays(city.read_output("cnn_models").arrays, DEFAULT_SETTINGS)
    arrays, _ = fit_ranker_stage(dataset, cnnmf, model.table.row(0, named=True))
    return arrays


def _recompute_trip_counts(model: "StepOutput", city: "CityTables") -> "Arrays":
    """Return the weights of a format 1 planner, which are still valid, with counts in the current format."""
    from geoassets.itineraries.methods.default import DefaultPlanner
    from geoassets.itineraries.trips import Trips

    trips = Trips.from_tables(city.read_table("trajectory_stops"), city.read_table("pois"))
    return DefaultPlanner().fit(trips).to_arrays() | {"weights": model.arrays["weights"]}


def upgrade_manifests(city_directory: Path) -> None:
    """Migrate the manifests in `city_directory` from format 1.

    Format 1 kept the previous manifest in `previous.json`, and did not record the benchmark's input tables.
    """
    (city_directory / "previous.json").unlink(missing_ok=True)
    manifest, benchmark = (read_json(city_directory / f"{name}.json") or {} for name in ("manifest", "benchmark"))
    scored_tables = [name for name in ("recommendation_metrics", "itinerary_predictions") if name in manifest]
    expected_fingerprint = {name: hash_values(manifest[name]["fingerprint"]) for name in scored_tables}
    if (
        scored_tables
        and benchmark
        and all(record["fingerprint"] == expected_fingerprint for record in benchmark.values())
    ):
        table_files = {name: manifest[name]["parts"]["table"] for name in ("visits", "trajectory_stops")}
        upgraded = {name: record | {"fingerprint": table_files} for name, record in benchmark.items()}
        write_text_atomically(city_directory / "benchmark.json", json.dumps(upgraded))
