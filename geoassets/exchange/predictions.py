"""Validate and score a file of predictions made by another program."""

from pathlib import Path

import numpy as np
import polars as pl

from geoassets.common.control_characters import sanitise_cell
from geoassets.common.encoding import find_string_indices
from geoassets.common.errors import UserError
from geoassets.config.inputs import FileSettings
from geoassets.evaluation import protocols
from geoassets.evaluation.benchmark import add_trial_labels
from geoassets.evaluation.itineraries import build_prediction_rows, select_query_trip_indices
from geoassets.evaluation.protocols import Trial
from geoassets.evaluation.recommendations import sample_test_users, score_rankings
from geoassets.exchange.numbering import map_ids_to_integers
from geoassets.inputs.formats.reader import read_rows
from geoassets.inputs.parsing.columns import InputLayout
from geoassets.inputs.parsing.rows import FileRows, require_valid_rows
from geoassets.inputs.parsing.values import clean_ids, parse_number
from geoassets.itineraries.trips import Trips
from geoassets.privacy.places import IS_WITHHELD
from geoassets.privacy.pseudonyms import Pseudonyms
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.validation.metrics import RANK_CUTOFFS

_PREDICTIONS_LAYOUT = InputLayout(
    "predictions",
    {
        "trajectory_id": "trajid",
        "user_id": "user",
        "rank": "position",
        "poi_id": "poi",
        "protocol": "",
        "seed": "",
        "fold": "",
    },
    [["user_id", "trajectory_id"], ["rank"], ["poi_id"]],
)


def score_predictions(file: Path, method: str, dataset: Dataset, trips: Trips, pseudonyms: Pseudonyms) -> pl.DataFrame:
    """Return `benchmark_query_scores` rows if `file` has trajectory ids, otherwise `benchmark_user_scores` rows."""
    if not file.is_file():
        raise UserError(f"{file} is not a file.")
    rows = read_rows(file.parent, file.name, _PREDICTIONS_LAYOUT, FileSettings())
    require_valid_rows([rows])
    rows.raise_on_rejects()
    clean_ids(rows, "user_id", "poi_id", "trajectory_id")
    for column in ("rank", "seed", "fold"):
        rows.raise_if_any_row(
            parse_number(column).is_null() & pl.col(column).is_not_null(),
            column,
            f"is not a number. Fix that {column}.",
        )
        rows.set_columns(**{column: parse_number(column)})
    rows.raise_if_any_row(pl.col("rank").is_null(), "poi_id", "has no rank or position.")
    _restore_ids(rows, "poi_id", _map_ids_to_cells(dataset.pois["poi_id"]))
    rows.set_columns(place=pl.Series(find_string_indices(rows.frame["poi_id"], dataset.pois["poi_id"])))
    rows.raise_if_any_row(pl.col("place") < 0, "poi_id", "is not a place in this city.")
    rows.frame = rows.frame.sort("rank", maintain_order=True)
    if rows.has_values("trajectory_id"):
        trajectory_ids = trips.trajectory_ids
        _restore_ids(
            rows,
            "trajectory_id",
            pseudonyms.pseudonymize_trajectory_ids(trajectory_ids),
            map_ids_to_integers(trajectory_ids),
        )
        return _score_routes(rows, method, trips, dataset.pois.select(IS_WITHHELD).to_series().to_numpy())
    _restore_ids(
        rows, "user_id", pseudonyms.pseudonymize_user_ids(dataset.user_ids), _map_ids_to_cells(dataset.user_ids)
    )
    return _score_recommendations(rows, method, dataset)


def format_withheld_warning(scores: pl.DataFrame, dataset: Dataset, trips: Trips) -> str | None:
    """Return a warning if exporting without `--include-withheld` makes `scores` incomparable to built-in ones."""
    hint = "For a fair comparison, export the splits with --include-withheld."
    if "trajectory_id" in scores:
        query_count = len(select_query_trip_indices(trips))
        if scores.height < query_count:
            return f"Only the {scores.height:,} of {query_count:,} queries with no withheld stop were scored. {hint}"
    elif withheld_count := dataset.pois.filter(IS_WITHHELD, pl.Series(dataset.visitors > 0)).height:
        return f"Visits to {withheld_count:,} withheld places are scored too, and a default export omits them. {hint}"
    return None


def _map_ids_to_cells(ids: pl.Series) -> dict[str, str]:
    """Map each of `ids` to its text in an exported CSV file."""
    return {real_id: sanitise_cell(real_id) for real_id in ids}


def _restore_ids(rows: FileRows, column: str, *id_mappings: dict[str, str]) -> None:
    """Restore the real ids in `column` by inverting the first of `id_mappings` that covers the whole column."""
    ids = set(rows.frame[column])
    if matching_mapping := next((mapping for mapping in id_mappings if ids <= set(mapping.values())), None):
        rows.set_columns(
            **{
                column: pl.col(column).replace(
                    {exported_id: real_id for real_id, exported_id in matching_mapping.items()}
                )
            }
        )


def _score_routes(rows: FileRows, method: str, trips: Trips, is_withheld: np.ndarray) -> pl.DataFrame:
    """Score the routes in `rows`, which must cover all queries, or all those exported without `--include-withheld`.

    Such an export omits the queries with a stop at a place that is true in the mask `is_withheld`.
    """
    query_trip_indices = select_query_trip_indices(trips)
    poi_ids = trips.atlas.pois["poi_id"]
    query_ids = trips.trajectory_ids.gather(query_trip_indices)
    rows.raise_if_any_row(
        ~pl.col("trajectory_id").is_in(query_ids.implode()).fill_null(False), "trajectory_id", "is not in queries.csv."
    )
    rows.raise_if_any_row(
        ~pl.struct("trajectory_id", "rank").is_first_distinct(), "trajectory_id", "has that position twice."
    )
    routes_by_id = dict(rows.frame.group_by("trajectory_id").agg("poi_id").iter_rows())
    is_exported = np.array([not is_withheld[trips.route(query)].any() for query in query_trip_indices.tolist()])
    if routes_by_id.keys() <= set(query_ids.filter(is_exported)):
        query_trip_indices, query_ids = query_trip_indices[is_exported], query_ids.filter(is_exported)
    if len(routes_by_id) < len(query_ids):
        raise UserError(
            f"{rows.file} answers {len(routes_by_id)} of the {len(query_ids)} queries. All queries are required."
        )
    for trip_index, trajectory_id in zip(query_trip_indices.tolist(), query_ids, strict=True):
        query, route = trips.build_query(trip_index), routes_by_id[trajectory_id]
        if (route[0], route[-1], len(route)) != (poi_ids[query.start], poi_ids[query.end], query.length):
            problem = f"must go from {poi_ids[query.start]} to {poi_ids[query.end]} in {query.length} stops."
            rows.raise_if_any_row(pl.col("trajectory_id") == trajectory_id, "trajectory_id", problem)
    scores = build_prediction_rows(
        method, trips, query_trip_indices, [routes_by_id[query_id] for query_id in query_ids], [None] * len(query_ids)
    )
    return scores.with_columns(seed=0)


def _score_recommendations(rows: FileRows, method: str, dataset: Dataset) -> pl.DataFrame:
    """Score the ranked lists of each protocol and seed in `rows`, which must cover every fold of that seed."""
    rows.set_columns(
        protocol=pl.col("protocol").str.to_lowercase().fill_null("warm"),
        seed=pl.col("seed").fill_null(0),
        fold=pl.col("fold").fill_null(0),
        user=pl.Series(find_string_indices(rows.frame["user_id"], dataset.user_ids)),
    )
    rows.raise_if_any_row(pl.col("user") < 0, "user_id", "is not a user in this city.")
    for column in ("rank", "poi_id"):
        is_duplicate = ~pl.struct("protocol", "seed", "fold", "user", column).is_first_distinct()
        rows.raise_if_any_row(is_duplicate, "user_id", f"has the same {column} twice.")
    rows_by_trial = rows.frame.partition_by("protocol", "seed", "fold", as_dict=True)
    submitted_protocol_seeds = {(protocol, seed) for protocol, seed, _ in rows_by_trial}
    scores = []
    for protocol in protocols.PROTOCOLS:
        if protocol not in rows.frame["protocol"] or protocols.find_missing_input(protocol, dataset):
            continue
        for trial in protocols.generate_trials(protocol, dataset):
            if (protocol, trial.seed) in submitted_protocol_seeds:
                trial_rows = rows_by_trial.pop((protocol, trial.seed, trial.fold), rows.frame.clear())
                scores.append(add_trial_labels(_score_trial(FileRows(rows.file, trial_rows), trial), trial, method))
    if rows_by_trial:
        unmatched_rows = next(iter(rows_by_trial.values()))
        FileRows(rows.file, unmatched_rows).raise_if_any_row(
            pl.lit(True), "protocol", "with that seed and fold matches no exported split."
        )
    return pl.concat(scores)


def _score_trial(rows: FileRows, trial: Trial) -> pl.DataFrame:
    split = trial.split
    test_user_indices = sample_test_users(split)
    if missing_count := len(np.setdiff1d(test_user_indices, rows.frame["user"].to_numpy())):
        raise UserError(
            f"{rows.file} has no list for {missing_count} of the {len(test_user_indices)} users of "
            f"{trial.protocol}-{trial.seed}-{trial.fold}. All users are required."
        )
    rows.frame = rows.frame.filter(pl.col("user").is_in(test_user_indices.tolist()))
    user_indices, poi_indices = rows.frame["user"].to_numpy(), rows.frame["place"].to_numpy()
    if split.candidate_mask is not None:
        rows.raise_if_any_row(
            pl.Series(~split.candidate_mask[poi_indices]), "poi_id", "is not in that split's candidates.csv."
        )
    if split.excludes_visited:  # As for every other method, exclude the user's training POIs.
        rows.frame = rows.frame.filter(np.asarray(split.train.visited[user_indices, poi_indices]).ravel() == 0)
    max_cutoff = max(RANK_CUTOFFS)
    top_rows = rows.frame.with_columns(slot=pl.int_range(pl.len()).over("user")).filter(pl.col("slot") < max_cutoff)
    rankings = np.full((len(test_user_indices), max_cutoff), -1)
    ranking_rows = np.searchsorted(test_user_indices, top_rows["user"].to_numpy())
    rankings[ranking_rows, top_rows["slot"].to_numpy()] = top_rows["place"].to_numpy()
    return score_rankings(split, test_user_indices, rankings)
