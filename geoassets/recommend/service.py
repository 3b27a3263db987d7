"""Serving of the fitted models: the published recommendation tables, and single requests with explanations."""

from bisect import bisect_left
from datetime import date, datetime, time
from functools import cached_property

import numpy as np
import polars as pl

from geoassets.catalog.place_hours import CHECK_HOURS_NOTE, PlaceHours
from geoassets.common.arrays import extract_prefixed_arrays, find_top_column_indices, lists_to_matrix
from geoassets.common.errors import UserError, issue_no_effect_warning
from geoassets.common.output import CityTables, StepOutput
from geoassets.common.parallelism import map_in_threads
from geoassets.features.context_values import is_southern_hemisphere
from geoassets.mining.catalogue import PlaceCatalogue, PlaceIdsOrNames
from geoassets.mining.checks import compute_outlier_distances_km
from geoassets.mining.popularity import compute_visitor_statistics
from geoassets.recommend.content import PlaceContent
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.explanations import MAX_LEAVE_ONE_OUT_PLACES, explain_recommendations
from geoassets.recommend.ranker.candidates import CandidatePool
from geoassets.recommend.ranker.context import compute_context_multipliers
from geoassets.recommend.ranker.histories import OMIT_NO_PLACE, Histories, Timeline
from geoassets.recommend.request import RecommendationRequest
from geoassets.recommend.retrieval import CandidateRetriever
from geoassets.recommend.scorer import Scorer, apply_score_multipliers

_USER_BATCH_SIZE, _MAX_SCORES_PER_BATCH = 500, 4_000_000
_NEW_TRIP_GAP_DAYS = 3
"""A request for a time more than this many days after the user's last visit starts a new trip."""
_RESULT_SCHEMA = pl.Schema(
    {
        "rank": pl.Int64(),
        "poi_id": pl.String(),
        "name": pl.String(),
        "score": pl.Float32(),
        "is_new": pl.Boolean(),
        "because": pl.List(pl.String),
        "category": pl.String(),
        "distance_km": pl.Float64(),
        "note": pl.String(),
    }
)


class RecommendationService:
    """Recommendations for one city.

    A known place is a row of `pois`, on which the models were trained; a new place is a row of `new_pois`. Place
    indices are those of `catalogue`: known places first, then new ones. A history is the sequence of a user's visits.
    """

    @classmethod
    def from_tables(cls, city_tables: CityTables, is_public: bool = False) -> "RecommendationService":
        """Return the service for `city_tables`. If `is_public`, places withheld for privacy are treated as unknown."""
        visits, pois, recommender_models = (
            city_tables.read_table("visits"),
            city_tables.read_table("pois"),
            city_tables.read_output("recommender_models"),
        )
        dataset = Dataset.from_tables(visits, pois, None, city_tables.read_output("picture_features"))
        new_poi_inputs = (
            city_tables.read_table("new_pois"),
            city_tables.read_output("new_poi_picture_features"),
            city_tables.read_table("new_poi_factors"),
        )
        photo_months = city_tables.read_table("photo_months")
        timezone, region = city_tables.read_table("cities").select("timezone", "region").row(0)
        return cls(dataset, visits, recommender_models, *new_poi_inputs, photo_months, is_public, timezone, region)

    def __init__(
        self,
        dataset: Dataset,
        visits: pl.DataFrame,
        recommender_models: StepOutput,
        new_pois: pl.DataFrame,
        new_poi_picture_features: StepOutput,
        new_poi_factors: pl.DataFrame,
        photo_months: pl.DataFrame | None = None,
        is_public: bool = False,
        timezone: str | None = None,
        region: str | None = None,
    ) -> None:
        self.dataset = dataset
        self.visits = visits
        self.catalogue = PlaceCatalogue(dataset.pois, new_pois, is_public)
        self.hours = PlaceHours(self.catalogue.table, timezone, region)
        self.is_fitted = bool(recommender_models.arrays)
        self._photo_months = photo_months
        if not self.is_fitted:
            return
        self.scorer = Scorer(recommender_models.arrays, dataset.content, recommender_models.table["method"].item())
        self.timeline = Timeline.from_dataset(dataset, self.scorer.trip_gap_hours)
        self.new_place_groups = []
        if new_pois.height:
            self.new_place_groups = [
                self.scorer.cold_start_ranker.prepare_new_places(
                    PlaceContent.from_tables(new_pois, new_poi_picture_features),
                    lists_to_matrix(new_poi_factors["factors"]),
                )
            ]
        self.is_eligible = ~self.catalogue.is_withheld

    @cached_property
    def _personalised_mask_and_pool(self) -> tuple[np.ndarray, CandidatePool]:
        """The mask of eligible places and the candidate pool for a non-empty history."""
        return self.is_eligible, self.scorer.build_pool(self.is_eligible)

    @cached_property
    def _anonymous_mask_and_pool(self) -> tuple[np.ndarray, CandidatePool]:
        """The mask of eligible places and the candidate pool for an empty history.

        Popularity counts only non-residents, and places that are outliers by distance from the centre are excluded.
        """
        visitor_counts = (
            compute_visitor_statistics(self.dataset.pois, self.visits, self._photo_months)["visitors"].to_numpy() + 0.01
        )
        is_eligible = self.is_eligible & compute_outlier_distances_km(self.catalogue.table).is_null().to_numpy()
        return is_eligible, self.scorer.build_pool(is_eligible, shares=visitor_counts / visitor_counts.sum())

    def build_recommendation_table(self, list_length: int, new_pois_only: bool = False) -> pl.DataFrame:
        """Return the `recommendations` table, or `new_poi_recommendations` if `new_pois_only`.

        Each user has up to `list_length` rows.
        """
        from geoassets.schemas.recommend import Recommendations

        if not self.is_fitted:
            return Recommendations.create_empty_frame()
        is_eligible, pool = self._personalised_mask_and_pool
        cold_start_groups = (
            self.new_place_groups if new_pois_only else self.scorer.unvisited_place_groups + self.new_place_groups
        )

        def recommend_batch(user_indices: np.ndarray) -> pl.DataFrame:
            histories = Histories.from_users(self.timeline, self.dataset, user_indices)
            candidates = self.scorer.retrieve_candidates(histories, pool, cold_start_groups, is_eligible, list_length)
            if new_pois_only:
                scores = self.scorer.score_cold_start_candidates(histories, candidates)
            else:
                scores = self.scorer.score_candidates(histories, candidates, pool)
            ranking = _build_ranking_table(candidates.places[:, -scores.shape[1] :], scores, list_length)
            return ranking.with_columns(user_id=self.dataset.user_ids.gather(user_indices[ranking["row"].to_numpy()]))

        # The method "cnnmf" (matrix factorization) builds a users × places score matrix, so its batches are smaller.
        batch_size = (
            1 + _MAX_SCORES_PER_BATCH // self.dataset.shape[1] if self.scorer.method == "cnnmf" else _USER_BATCH_SIZE
        )
        user_batches = np.array_split(
            np.arange(self.dataset.shape[0]), 1 + self.dataset.shape[0] // min(batch_size, _USER_BATCH_SIZE)
        )
        return self._add_place_columns(pl.concat(map_in_threads(recommend_batch, user_batches))).select(
            Recommendations.column_names()
        )

    def recommend(self, request: RecommendationRequest) -> pl.DataFrame:
        """Return up to `request.n` places, best first. Raise `UserError` if no model is fitted.

        The column `because` names the visited places that explain each recommendation.
        """
        if not self.is_fitted:
            raise UserError("The city has no visits to train on. See `geoassets status` for what is missing.")
        visited_indices = self.catalogue.find_indices(request.visited)
        timeline = self._build_timeline(request.user_id, visited_indices)
        history_places = list(dict.fromkeys(timeline.places[::-1].tolist()))
        distances_km = request.compute_distances_km(self.catalogue)
        retriever = self._build_retriever(request, timeline, distances_km)
        candidate_count = min(request.n + len(visited_indices), self.catalogue.size)
        if request.at is None or request.includes_closed:
            open_retriever = retriever
        else:
            open_retriever = retriever.exclude_closed_places(candidate_count, self.hours, request.at)
        candidates = open_retriever.retrieve_candidates(candidate_count)
        # Leave-one-out explanations: row 0 scores the full history, and row i + 1 omits `omitted_places[i]`.
        omitted_places = [poi_index for poi_index in history_places if not self.catalogue.is_withheld[poi_index]][
            :MAX_LEAVE_ONE_OUT_PLACES
        ]
        leave_one_out_histories = Histories.from_leave_one_out(timeline, [OMIT_NO_PLACE, *omitted_places])
        candidate_places = candidates.places[0]
        scores = self.scorer.score_candidates(
            leave_one_out_histories,
            candidates.repeat_rows(len(leave_one_out_histories)),
            open_retriever.pool,
            _infer_new_trip_probability(timeline, request),
        )
        scores[:, np.isin(candidate_places, visited_indices)] = -np.inf
        scores = self._reweight_scores(
            scores,
            np.where(candidate_places < 0, 1, retriever.place_weights[candidate_places])
            * self._compute_context_multipliers(request, candidate_places, open_retriever is not retriever),
        )

        top_indices = find_top_column_indices(scores[:1], request.n)[0]
        top_indices = top_indices[scores[0, top_indices] > -np.inf]
        recommended_places = candidate_places[top_indices].tolist()
        catalogue = self.catalogue
        # Built from lists, because each DataFrame operation would cost a tenth of the scoring time.
        columns = [
            range(1, len(recommended_places) + 1),
            [catalogue.ids[poi_index] for poi_index in recommended_places],
            [catalogue.names[poi_index] for poi_index in recommended_places],
            scores[0, top_indices].tolist(),
            [poi_index >= self.dataset.shape[1] for poi_index in recommended_places],
            [
                [catalogue.names[omitted_places[index]] for index in reason_indices]
                for reason_indices in explain_recommendations(scores, top_indices)
            ],
            [catalogue.categories[poi_index] for poi_index in recommended_places],
            [None] * len(recommended_places) if distances_km is None else distances_km[recommended_places].tolist(),
            [self._get_hours_note(poi_index, request.at) for poi_index in recommended_places],
        ]
        return pl.DataFrame(list(zip(*columns, strict=True)), _RESULT_SCHEMA, orient="row")

    def _build_retriever(
        self, request: RecommendationRequest, timeline: Timeline, distances_km: np.ndarray | None
    ) -> CandidateRetriever:
        """Return the retriever for the history `timeline`, with the place weights of `request`."""
        is_eligible, pool = self._personalised_mask_and_pool if len(timeline.places) else self._anonymous_mask_and_pool
        retriever = CandidateRetriever(
            self.scorer,
            Histories.from_leave_one_out(timeline, [OMIT_NO_PLACE]),
            self.scorer.unvisited_place_groups + self.new_place_groups,
            is_eligible,
            pool,
        )
        request_weights = request.compute_place_weights(self.catalogue, pool.popularity_shares, distances_km)
        return retriever if request_weights is None else retriever.scale_weights(request_weights, request.n)

    def _get_hours_note(self, poi_index: int, at: date | None) -> str | None:
        return None if at is None or self.hours.is_certainly_open(poi_index, at) else CHECK_HOURS_NOTE

    def compute_preference_lifts(self, user_id: str | None, visited: PlaceIdsOrNames) -> np.ndarray:
        """Return the preference for each catalogue place, given the visits of `user_id` plus `visited`; 1 is neutral.

        A known place's lift is √(predicted probability / its popularity share among the unvisited places). A new
        place's is its predicted probability × the number of known places. Visited places and non-candidates get 1.
        """
        known_poi_count = self.dataset.shape[1]
        lifts = np.ones(self.catalogue.size)
        if self.is_fitted:
            timeline = self._build_timeline(user_id, self.catalogue.find_indices(visited))
            histories = Histories.from_leave_one_out(timeline, [OMIT_NO_PLACE])
            scorer = self._probability_scorer
            is_eligible, pool = self._personalised_mask_and_pool
            candidates = scorer.retrieve_candidates(
                histories, pool, self.new_place_groups, is_eligible, self.catalogue.size - known_poi_count
            )
            is_candidate = candidates.places >= 0
            candidate_places = candidates.places[is_candidate]
            probabilities = scorer.score_candidates(histories, candidates, pool)[is_candidate]
            baseline_probabilities = pool.popularity_shares[candidate_places.clip(max=known_poi_count - 1)] / (
                1 - pool.popularity_shares[histories.places].sum()
            ).clip(1e-9)
            lifts[candidate_places] = np.where(
                candidate_places < known_poi_count,
                np.sqrt(probabilities / baseline_probabilities),
                probabilities * known_poi_count,
            )
        return lifts

    @cached_property
    def _probability_scorer(self) -> Scorer:
        """A scorer that returns probabilities: `scorer`, unless its method is "cnnmf", which returns dot products."""
        return Scorer(self.scorer.arrays, self.dataset.content) if self.scorer.method == "cnnmf" else self.scorer

    def _build_timeline(self, user_id: str | None, extra_places: list[int]) -> Timeline:
        """Return the visits of `user_id`, followed by an undated visit to each known place in `extra_places`."""
        visit_slice = slice(0, 0)
        if user_id is not None:
            user_index = bisect_left(self.dataset.user_ids, user_id)
            if user_index == len(self.dataset.user_ids) or self.dataset.user_ids[user_index] != user_id:
                raise UserError(f"The city has no user {user_id!r}. For a new user, give visited instead of user_id.")
            visit_slice = slice(*self.dataset.user_starts[user_index : user_index + 2])
        return self.timeline.select_visits(visit_slice).append_places(
            [poi_index for poi_index in extra_places if poi_index < self.dataset.shape[1]]
        )

    def _compute_context_multipliers(
        self, request: RecommendationRequest, places: np.ndarray, has_closed_places: bool
    ) -> np.ndarray:
        """Return the score multiplier of each of `places` for `request.at` and `request.sky`.

        Warn of an option without effect. `has_closed_places` is whether `request.at` has excluded any place.
        """
        log_lifts = extract_prefixed_arrays(self.scorer.arrays, "context")
        (time_multipliers, unsupported_time), (sky_multipliers, unsupported_sky) = (
            compute_context_multipliers(log_lifts, places, at, sky, self._is_southern_hemisphere)
            for at, sky in ((request.at, None), (None, request.sky))
        )
        for description in unsupported_sky if has_closed_places else unsupported_time + unsupported_sky:
            message = f"This city's visits show no significant pattern {description}, so the ranking ignores it."
            issue_no_effect_warning(message, stacklevel=4)
        return time_multipliers * sky_multipliers

    @cached_property
    def _is_southern_hemisphere(self) -> bool:
        return is_southern_hemisphere(self.dataset.pois)

    def _reweight_scores(self, scores: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
        """Return `scores` scaled by `multipliers`; rows of probabilities are rescaled to their original sum."""
        reweighted = apply_score_multipliers(scores, multipliers)
        if self.scorer.method != "cnnmf":
            original_sum, reweighted_sum = (
                matrix.clip(min=0).sum(axis=1, keepdims=True) + 1e-30 for matrix in (scores, reweighted)
            )
            reweighted *= original_sum / reweighted_sum
        return reweighted.astype(np.float32)

    def _add_place_columns(self, ranking: pl.DataFrame) -> pl.DataFrame:
        poi_ids = self.catalogue.table["poi_id"]
        return ranking.with_columns(
            poi_id=poi_ids.gather(ranking["place"]), is_new=pl.col("place") >= self.dataset.shape[1]
        )


def _infer_new_trip_probability(timeline: Timeline, request: RecommendationRequest) -> float | None:
    """Return 1 if `request.at` is over `_NEW_TRIP_GAP_DAYS` after the last visit in `timeline`, and 0 otherwise.

    Return None if either time is unknown, or if `request.at` is a day or more before that visit.
    """
    if request.at is None or not len(timeline.days):
        return None
    at = request.at if isinstance(request.at, datetime) else datetime.combine(request.at, time())
    elapsed_days = (at - datetime(1970, 1, 1)).total_seconds() / 86_400 - timeline.days[-1]
    return float(elapsed_days > _NEW_TRIP_GAP_DAYS) if elapsed_days > -1 else None


def _build_ranking_table(places: np.ndarray, scores: np.ndarray, list_length: int) -> pl.DataFrame:
    """Return the `list_length` best `places` of each row of `scores`, with one table row per rank."""
    top_indices = find_top_column_indices(scores, list_length)
    rows, ranks = np.nonzero(np.take_along_axis(scores, top_indices, 1) > -np.inf)
    cells = rows, top_indices[rows, ranks]
    return pl.DataFrame(
        {"row": rows, "rank": ranks + 1, "column": cells[1], "place": places[cells], "score": scores[cells]}
    )
