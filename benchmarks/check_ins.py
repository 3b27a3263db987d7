"""Refresh and query times of cities with many POIs, and accuracy on the Gowalla dataset's published split."""

import shutil
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import geoassets
from benchmarks.check_in_city import write_check_in_city
from benchmarks.measurement import (
    create_city_directory,
    create_temporary_directory,
    measure_command,
    measure_seconds,
    print_table,
)
from benchmarks.stages import measure_step_durations, print_growth_table
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.methods.item_knn import ItemKnn
from geoassets.recommend.validation.splits import Split
from geoassets.recommend.validation.tuning import tune_parameters


def _measure_queries(data_directory: Path, name: str) -> list[float]:
    """Return the median ms of `recommend` and of a five-stop `plan`, then the seconds of both commands."""
    city = geoassets.open(data_directory).city(name)
    rng = np.random.default_rng(0)
    visits = city.table("visits")
    user_ids = rng.choice(visits["user_id"].unique().sort().to_numpy(), 101)
    durations = [[measure_seconds(partial(city.recommend, user_id)) for user_id in user_ids]]
    command_seconds = [measure_command("recommend", name, f"--user={user_ids[0]}", "--data", data_directory)[0]]
    trips = city.table("trajectory_stops").group_by("trajectory_id", maintain_order=True).agg("poi_id")["poi_id"]
    if endpoint_pairs := trips.filter(trips.list.len() > 1).list.head(2).gather_every(20)[:101].to_list():
        durations.append([measure_seconds(lambda pair=pair: city.plan(*pair, 5).stops) for pair in endpoint_pairs])
        command_seconds.append(
            measure_command(
                "plan",
                name,
                f"--start={endpoint_pairs[0][0]}",
                f"--end={endpoint_pairs[0][1]}",
                "--stops=5",
                "--data",
                data_directory,
            )[0]
        )
    median_ms = [1000 * statistics.median(samples[1:]) for samples in durations]
    plan_placeholder = [] if endpoint_pairs else [np.nan]
    return [*median_ms, *plan_placeholder, *command_seconds, *plan_placeholder]


_TIMING_HEADER = ["refresh, s", "peak MB", "recommend, ms", "plan, ms", "recommend command, s", "plan command, s"]


def measure_real_cities(data_directory: Path) -> None:
    """Print the refresh and query times of four real cities."""
    rows = []
    for name in ("rome", "new-york", "petaling-jaya", "gowalla"):
        with create_temporary_directory() as temporary_directory:
            shutil.copytree(data_directory / "cities" / name, temporary_directory / "cities" / name)
            rows.append(
                (
                    name,
                    *measure_command("refresh", "--data", temporary_directory),
                    *_measure_queries(temporary_directory, name),
                )
            )
    print_table(["city", *_TIMING_HEADER], rows)


def measure_generated_city(_: Path) -> None:
    """Print the refresh, query and per-step times of a generated city at two sizes."""
    step_durations, rows = [], []
    for poi_count, check_in_count in ((20_000, 500_000), (200_000, 5_000_000)):
        with create_temporary_directory() as data_directory:
            write_check_in_city(create_city_directory(data_directory, "town"), poi_count, check_in_count)
            rows.append(
                (
                    poi_count,
                    check_in_count,
                    *measure_command("refresh", "--data", data_directory),
                    *_measure_queries(data_directory, "town"),
                )
            )
            step_durations.append(measure_step_durations(data_directory, "town"))
    print_table(["places", "check-ins", *_TIMING_HEADER], rows)
    print_growth_table(*step_durations)


def evaluate_gowalla_split(data_directory: Path) -> None:
    """Print precision@10 of the `recommendations` table on the test set, as the split's authors compute it."""
    test_pairs = (
        pl.read_csv(data_directory / "expected/gowalla-test.csv.gz", infer_schema=False)
        .select("user_id", "poi_id")
        .unique()
    )
    with create_temporary_directory() as temporary_directory:
        shutil.copytree(data_directory / "cities/gowalla", temporary_directory / "cities/gowalla")
        measure_command("refresh", "--data", temporary_directory)
        default_recommendations = (
            geoassets.open(temporary_directory).city("gowalla").table("recommendations").filter(pl.col("rank") <= 10)
        )
        visits, pois = map(geoassets.open(temporary_directory).city("gowalla").table, ("visits", "pois"))
    train = Dataset.from_visits(visits, pois)
    baseline = ItemKnn(tune_parameters(ItemKnn, train)).fit(train)
    ranked_pois = Split(train, train.visited).rank_places(baseline, np.arange(train.shape[0]), 10)
    baseline_recommendations = pl.select(
        user_id=train.user_ids.gather(np.arange(ranked_pois.size) // 10),
        poi_id=pois["poi_id"].gather(ranked_pois.ravel()),
    )
    hit_counts = {
        name: recommendations.join(test_pairs, on=["user_id", "poi_id"]).height
        for name, recommendations in (("default", default_recommendations), ("item_knn", baseline_recommendations))
    }
    print_table(
        ["method", "precision@10"],
        [(name, hit_count / 10 / test_pairs["user_id"].n_unique()) for name, hit_count in hit_counts.items()],
    )


BENCHMARK_FUNCTIONS = (measure_real_cities, measure_generated_city, evaluate_gowalla_split)
