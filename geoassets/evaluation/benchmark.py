"""Run the full evaluation of the recommenders and the itinerary planners on one city."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from geoassets.common.output import CityTables
from geoassets.config.features import TopicModelSettings
from geoassets.config.section import DEFAULT_SETTINGS, Settings
from geoassets.evaluation import protocols
from geoassets.evaluation.comparison import compare_methods
from geoassets.evaluation.days import DayProtocol
from geoassets.evaluation.itineraries import predict_held_out, select_query_trip_indices, summarise_predictions
from geoassets.evaluation.protocols import Trial
from geoassets.evaluation.recommendations import score_model
from geoassets.features.topics import build_vocabulary
from geoassets.itineraries.method import Planner
from geoassets.itineraries.trips import Trips
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Recommender
from geoassets.recommend.methods.cnnmf import CnnmfWithoutPictures
from geoassets.recommend.validation.tuning import tune_parameters
from geoassets.schemas.benchmark import (
    BenchmarkAblations,
    BenchmarkItineraries,
    BenchmarkQueryScores,
    BenchmarkRecommendations,
    BenchmarkTopics,
    BenchmarkUserScores,
)

TOPIC_COUNTS = (3, 6, 9, 12, 15, 20)
_VARIANT_COMPARISON_PROTOCOLS = ("warm", "paper")
_NON_BASELINE_METHODS = ("default", "cnnmf")


def load_benchmark_data(city: CityTables) -> tuple[Dataset, Trips]:
    """Return the city's recommendation dataset and its trips."""
    visits, pois, contexts, stops = map(city.read_table, ("visits", "pois", "visit_contexts", "trajectory_stops"))
    return Dataset.from_tables(visits, pois, contexts, city.read_output("picture_features")), Trips.from_tables(
        stops, pois
    )


@dataclass
class Benchmark:
    """A benchmark run on one city.

    `skips` lists `(kind, name, reason)` for each method, protocol, ablation or sweep whose input is missing. CNNMF is
    matrix factorization with convolutional neural network (CNN) picture features.
    """

    dataset: Dataset
    trips: Trips
    settings: Settings = DEFAULT_SETTINGS
    protocol_names: Sequence[str] = protocols.PROTOCOLS
    seed_count: int = protocols.SEED_COUNT
    repeat_count: int = protocols.REPEAT_COUNT
    report_progress: Callable[[str], object] = str
    skips: list[tuple[str, str, str]] = field(default_factory=list)

    def compute_user_scores(self, methods: Iterable[type[Recommender]]) -> pl.DataFrame:
        """Tune, fit and score each recommender in every trial, and return the `benchmark_user_scores` rows."""
        runnable_methods = [
            method
            for method in methods
            if self._check_runnable("method", method.name, method.find_missing_requirement(self.dataset))
        ]
        frames = [BenchmarkUserScores.create_empty_frame()]
        if runnable_methods:
            for trial in self._generate_trials(self.protocol_names):
                for method in runnable_methods:
                    missing_input = method.find_missing_requirement(trial.split.train)
                    if self._check_runnable(
                        "method", method.name, missing_input, f" in training, under {trial.protocol}"
                    ):
                        frames.append(self._score_trial(method, self.settings, trial, method.name))
        return pl.concat(frames, how="vertical_relaxed")

    def compute_query_scores(self, methods: Iterable[type[Planner]]) -> pl.DataFrame:
        """Cross-validate each planner, once per seed if it is randomised, and return `benchmark_query_scores` rows."""
        queries = select_query_trip_indices(self.trips)
        missing_input = None if len(queries) else "trajectories of three stops"
        frames = [BenchmarkQueryScores.create_empty_frame()]
        for method in methods:
            if self._check_runnable("method", f"{method.name} (itineraries)", missing_input):
                for seed in range(self.seed_count if method.is_random else 1):
                    self.report_progress(f"itineraries, {method.name}")
                    frames.append(predict_held_out(method, self.trips, queries, seed).with_columns(seed=seed))
        return pl.concat(frames, how="vertical_relaxed")

    def compute_day_scores(
        self, protocol: DayProtocol, method_names: Iterable[str], plugin_planners: Mapping[str, type[Planner]]
    ) -> pl.DataFrame:
        """Return the `benchmark_day_scores` rows of `method_names`, which may include keys of `plugin_planners`."""
        self.report_progress("day")
        return protocol.compute_scores(
            [
                name
                for name in method_names
                if self._check_runnable("method", f"{name} (day)", protocol.find_missing_input(name))
            ],
            plugin_planners,
        )

    def run_ablations(self) -> pl.DataFrame:
        """Return the `benchmark_ablations` table: CNNMF without pictures, with each feature group removed in turn."""
        visits = self.dataset.visits
        input_counts = {
            "tags": len(build_vocabulary(self.dataset.visits)),
            "distance": self.dataset.pois["lat"].count(),
            "season": visits["season"].count(),
            "weather": visits["sky"].count() + visits["temperature"].count(),
            "time": visits["day_kind"].count(),
        }
        feature_groups = [
            group
            for group, input_count in input_counts.items()
            if self._check_runnable("ablation", group, None if input_count else group)
        ]
        rows = self._compare_variants(
            {group: (_create_ablated_method(group), self.settings) for group in ("nothing", *feature_groups)}, "nothing"
        )
        return pl.DataFrame([row | {"without": row["method"]} for row in rows], BenchmarkAblations.get_polars_schema())

    def run_topic_sweep(self) -> pl.DataFrame:
        """Return the `benchmark_topics` table: CNNMF without pictures, for each of `TOPIC_COUNTS`."""
        if not self._check_runnable("sweep", "topics", None if len(build_vocabulary(self.dataset.visits)) else "tags"):
            return BenchmarkTopics.create_empty_frame()
        variants = {
            str(topic_count): (
                CnnmfWithoutPictures,
                self.settings.replace_section(TopicModelSettings(count=topic_count)),
            )
            for topic_count in TOPIC_COUNTS
        }
        rows = self._compare_variants(variants, str(TopicModelSettings().count))
        return pl.DataFrame([row | {"topics": int(row["method"])} for row in rows], BenchmarkTopics.get_polars_schema())

    def _compare_variants(
        self, variants: Mapping[str, tuple[type[Recommender], Settings]], reference_label: str
    ) -> list[dict]:
        """Tune and score each `(method, settings)` of `variants`, and compare it with `variants[reference_label]`."""
        frames = [BenchmarkUserScores.create_empty_frame()]
        for protocol in (name for name in _VARIANT_COMPARISON_PROTOCOLS if name in self.protocol_names):
            trials = list(self._generate_trials([protocol]))
            for label, (method, settings) in variants.items():
                frames += [self._score_trial(method, settings, trial, label) for trial in trials]
        scores = pl.concat(frames, how="vertical_relaxed")
        return compare_methods(scores, lambda label, _: reference_label if label != reference_label else None)

    def _generate_trials(self, protocol_names: Iterable[str]) -> Iterable[Trial]:
        for name in protocol_names:
            if self._check_runnable("protocol", name, protocols.find_missing_input(name, self.dataset)):
                yield from protocols.generate_trials(name, self.dataset, self.seed_count, self.repeat_count)

    def _score_trial(self, method: type[Recommender], settings: Settings, trial: Trial, label: str) -> pl.DataFrame:
        self.report_progress(f"{trial.protocol}, repeat {trial.seed + 1}, {label}")
        train = trial.split.train
        if trial.protocol == "new_only" and not method.scores_new_places:
            parameters = method.get_candidates_for_settings(train, settings)[0]
        else:
            parameters = tune_parameters(method, train, settings, trial.split_for_validation)
        return add_trial_labels(
            score_model(method(parameters, trial.seed, settings).fit(train), trial.split), trial, label
        )

    def _check_runnable(self, kind: str, name: str, missing_input: str | None, reason_suffix: str = "") -> bool:
        """Return whether `name` can run; if there is a `missing_input`, record the skip once in `skips`."""
        if missing_input and (skip := (kind, name, f"needs {missing_input}{reason_suffix}")) not in self.skips:
            self.skips.append(skip)
        return not missing_input


def _create_ablated_method(feature_group: str) -> type[Recommender]:
    class Ablated(CnnmfWithoutPictures):
        excluded_kinds = (feature_group,)

    return Ablated


def add_trial_labels(scores: pl.DataFrame, trial: Trial, method_name: str) -> pl.DataFrame:
    """Return `scores` as `benchmark_user_scores` rows, with `method_name` and `trial`'s protocol, seed and fold."""
    labels = {"protocol": trial.protocol, "method": method_name, "seed": trial.seed, "fold": trial.fold}
    return scores.with_columns(**{name: pl.lit(value) for name, value in labels.items()}).select(
        BenchmarkUserScores.column_names()
    )


def build_recommendation_table(user_scores: pl.DataFrame) -> pl.DataFrame:
    """Return the `benchmark_recommendations` table, comparing each method with the best other baseline."""

    def find_best_baseline(method: str, mean_scores: Mapping[str, float]) -> str | None:
        return max(
            (other for other in mean_scores if other not in (method, *_NON_BASELINE_METHODS)),
            key=mean_scores.__getitem__,
            default=None,
        )

    return pl.DataFrame(compare_methods(user_scores, find_best_baseline), BenchmarkRecommendations.get_polars_schema())


def build_itinerary_table(query_scores: pl.DataFrame, trips: Trips) -> pl.DataFrame:
    """Return the `benchmark_itineraries` table, with each metric's standard deviation over seeds."""
    seed_deviations = (
        query_scores.group_by("method", "seed", maintain_order=True)
        .agg(pl.col("f1", "pairs_f1").mean())
        .group_by("method")
        .agg(pl.col("f1", "pairs_f1").std().name.suffix("_spread"))
    )
    table = summarise_predictions(query_scores, int((trips.lengths >= 3).sum())).join(
        seed_deviations, on="method", maintain_order="left"
    )
    return table.select(BenchmarkItineraries.column_names())
