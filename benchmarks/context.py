"""The accuracy gain from passing the time and the weather to `recommend`."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measurement import print_table
from benchmarks.stages import build_tables
from geoassets import NoEffectWarning
from geoassets.common.output import StepOutput
from geoassets.config.section import DEFAULT_SETTINGS
from geoassets.evaluation.statistics import compute_standard_error
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.methods.two_stage import fit_cnnmf_stage
from geoassets.recommend.request import RecommendationRequest
from geoassets.recommend.service import RecommendationService
from geoassets.recommend.training import train_recommender
from geoassets.recommend.validation.splits import split_warm_start
from geoassets.schemas.pictures import NewPoiPictureFeatures
from geoassets.schemas.recommend import NewPoiFactors
from geoassets.schemas.sources import NewPois

CITIES = (
    "edinburgh",
    "glasgow",
    "melbourne",
    "osaka",
    "toronto",
    "lyon",
    "dresden",
    "rome",
    "new-york",
    "petaling-jaya",
)
_MAX_USERS, _MAX_VISITS_PER_USER = 800, 3


def compute_context_ndcg(visits: pl.DataFrame, pois: pl.DataFrame, contexts: pl.DataFrame) -> np.ndarray:
    """Return nDCG@10 without and with time and weather, with shape (users, 2), on the `warm` split.

    Each user's first held-out visits to unseen POIs are requested one at a time, and their scores are averaged. Closed
    places are ranked too: a visit may be a photo from outside, and today's hours say little about past years.
    """
    dataset = Dataset.from_tables(visits, pois, contexts)
    train = split_warm_start(dataset).train
    model = train_recommender(
        train, DEFAULT_SETTINGS, StepOutput(pl.DataFrame(), arrays=fit_cnnmf_stage(train, DEFAULT_SETTINGS).to_arrays())
    )
    new_poi_inputs = (
        NewPois.create_empty_frame(),
        StepOutput(NewPoiPictureFeatures.create_empty_frame()),
        NewPoiFactors.create_empty_frame(),
    )
    service = RecommendationService(train, visits.join(train.visits, on="visit_id", how="semi"), model, *new_poi_inputs)
    held_out_visits = dataset.visits.filter(dataset.is_first_visit).join(
        train.visits, on="visit_id", how="anti", maintain_order="left"
    )
    visits_by_user = held_out_visits.drop_nulls("time").partition_by("user_id")

    def compute_ndcg(poi_id: str, request: RecommendationRequest) -> float:
        return service.recommend(request).filter(poi_id=poi_id).select((1 / (pl.col("rank") + 1).log(2)).sum()).item()

    def compute_ndcg_pair(visit: dict) -> tuple[float, float]:
        at = visit["time"] if visit["has_time"] else visit["time"].date()
        # A visit with a temperature but no sky condition was on a dry day, and is requested as sunny.
        sky = visit["sky"] or (visit["temperature"] and "sunny")
        context_request = RecommendationRequest(visit["user_id"], at=at, sky=sky, includes_closed=True)
        return compute_ndcg(visit["poi_id"], RecommendationRequest(visit["user_id"])), compute_ndcg(
            visit["poi_id"], context_request
        )

    with warnings.catch_warnings(action="ignore", category=NoEffectWarning):
        sampled_user_visits = visits_by_user[:: 1 + len(visits_by_user) // _MAX_USERS]
        return np.array(
            [
                np.mean(list(map(compute_ndcg_pair, user_visits.head(_MAX_VISITS_PER_USER).to_dicts())), axis=0)
                for user_visits in sampled_user_visits
            ]
        )


def evaluate_held_out_visits(data_directory: Path) -> None:
    """Print each city's nDCG@10 without and with context, and the standard error of the difference."""
    rows = []
    for name in CITIES:
        tables = build_tables(data_directory, name, "visit_contexts")
        without_context, with_context = compute_context_ndcg(tables.visits, tables.pois, tables.visit_contexts).T
        rows.append(
            (
                name,
                len(with_context),
                without_context.mean(),
                with_context.mean(),
                compute_standard_error(with_context - without_context),
            )
        )
    print_table(["city", "users", "nDCG@10 without", "with", "error of the difference"], rows)


BENCHMARK_FUNCTIONS = (evaluate_held_out_visits,)
