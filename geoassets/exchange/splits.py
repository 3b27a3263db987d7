"""Export the benchmark's splits and queries as CSV files, for methods in other programming languages."""

from pathlib import Path

import polars as pl

from geoassets.common.spreadsheets import write_frame_csv
from geoassets.evaluation import protocols
from geoassets.evaluation.benchmark import load_benchmark_data
from geoassets.evaluation.itineraries import select_query_trip_indices
from geoassets.evaluation.recommendations import sample_test_users
from geoassets.exchange.exported_city import ExportedCity
from geoassets.itineraries.trips import Trips
from geoassets.mining.trajectories import compute_stop_positions
from geoassets.recommend.dataset import Dataset


def write_splits(directory: Path, city: ExportedCity) -> None:
    """Write the splits of `city.source` to `directory`, without the rows and queries of `city.omitted_ids`."""
    dataset, trips = load_benchmark_data(city.source)
    write_frame_csv(city.read_table("pois").select("poi_id", "name", "category", "lat", "lon"), directory / "pois.csv")
    _write_recommendation_splits(directory, city, dataset)
    _write_itinerary_queries(directory, city, trips)


def _write_recommendation_splits(directory: Path, city: ExportedCity, dataset: Dataset) -> None:
    poi_ids = dataset.pois.select("poi_id")
    for protocol in (name for name in protocols.PROTOCOLS if not protocols.find_missing_input(name, dataset)):
        for trial in protocols.generate_trials(protocol, dataset):
            split = trial.split
            split_directory = directory / f"{protocol}-{trial.seed}-{trial.fold}"
            train = split.train.visits.select("user_id", "poi_id", "arrived_at", "photo_count")
            tables = {
                "train": city.pseudonymise_rows(train),
                "users": city.pseudonymise_rows(dataset.user_ids.gather(sample_test_users(split)).to_frame("user_id")),
                "candidates": poi_ids if split.candidate_mask is None else poi_ids.filter(split.candidate_mask),
            }
            split_directory.mkdir()
            for name, rows in tables.items():
                write_frame_csv(city.remove_omitted_rows(rows), split_directory / f"{name}.csv")


def _write_itinerary_queries(directory: Path, city: ExportedCity, trips: Trips) -> None:
    stops = pl.DataFrame(
        {
            "trajectory_id": trips.trajectory_ids.gather(trips.trips),
            "user_id": trips.user_ids.gather(trips.users),
            "poi_id": trips.atlas.pois["poi_id"].gather(trips.places),
            "stay_seconds": trips.stays,
        }
    )
    exported_stops = city.pseudonymise_rows(city.remove_omitted_rows(stops))
    numbered_stops = exported_stops.select(
        "trajectory_id", "user_id", compute_stop_positions("trajectory_id"), "poi_id", "stay_seconds"
    )
    write_frame_csv(numbered_stops, directory / "trajectories.csv")

    query_ids = trips.trajectory_ids.gather(select_query_trip_indices(trips)).implode()
    routes = stops.filter(pl.col("trajectory_id").is_in(query_ids)).group_by("trajectory_id", maintain_order=True)
    exported_routes = city.remove_omitted_rows(routes.agg(pl.col("user_id").first(), poi_ids="poi_id"))
    route = pl.col("poi_ids").list
    queries = exported_routes.select(
        "trajectory_id", "user_id", start=route.first(), end=route.last(), stops=route.len()
    )
    write_frame_csv(city.pseudonymise_rows(queries), directory / "queries.csv")
