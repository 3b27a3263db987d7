"""Schemas of the tables that `geoassets benchmark` writes."""

import dataframely as dy

from geoassets.schemas.itineraries import ItineraryMetrics, ItineraryPredictions
from geoassets.schemas.table import Table


class BenchmarkUserScores(Table):
    """Each user's scores under each method and protocol."""

    protocol = dy.String(description="warm, future, cold, paper, paper_cold or new_only.")
    method = dy.String(description="The method.")
    seed = dy.Int32(description="The random seed of the repetition.")
    fold = dy.Int32(description="The fold of places under new_only; otherwise 0.")
    user_id = dy.String(description="The user.")
    ndcg = dy.List(dy.Float32(), description="nDCG at 1, 5, 10 and 20.")
    recall = dy.List(dy.Float32(), description="Recall at 1, 5, 10 and 20.")
    map = dy.List(dy.Float32(), description="Mean average precision at 1, 5, 10 and 20.")
    paper_map = dy.List(dy.Float32(), description="The paper's variant of MAP at 1, 5, 10 and 20.")


class _Protocol(Table):
    protocol = dy.String(description="warm, future, cold, paper, paper_cold or new_only.")


class _Comparison(Table):
    metric = dy.String(description="ndcg, recall, map or paper_map.")
    n = dy.Int32(description="The cutoff: the length of the ranked list.")
    value = dy.Float64(description="The mean over users, averaged over seeds.")
    spread = dy.Float64(nullable=True, description="The standard deviation of that mean over seeds.")
    standard_error = dy.Float64(nullable=True, description="The standard error of the mean score.")
    users = dy.Int32(description="The number of scored users.")
    compared_with = dy.String(nullable=True, description="The best baseline, or the reference variant.")
    lead = dy.Float64(nullable=True, description="The mean paired difference from compared_with.")
    p_value = dy.Float64(nullable=True, description="The p-value of lead, by a two-sided paired t-test.")


class _Method(Table):
    method = dy.String(description="The method.")


class BenchmarkRecommendations(_Protocol, _Method, _Comparison):
    """Every recommendation method under every protocol."""

    drop_from_warm = dy.Float64(nullable=True, description="Under cold and paper_cold, the share of the score lost.")


class _AblatedFeature(Table):
    without = dy.String(description="The omitted feature: nothing, tags, distance, season, weather or time.")


class BenchmarkAblations(_Protocol, _AblatedFeature, _Comparison):
    """CNNMF with λ3 = 0, and one feature omitted from its similarities."""


class _TopicCount(Table):
    topics = dy.Int32(description="The number of topics.")


class BenchmarkTopics(_Protocol, _TopicCount, _Comparison):
    """CNNMF with λ3 = 0, for each number of topics."""


class BenchmarkSkips(Table):
    """The parts of the benchmark that were skipped in a city."""

    kind = dy.String(description="method, protocol, ablation or sweep.")
    name = dy.String(description="The name of the skipped item.")
    reason = dy.String(description="The input that the city lacks.")


class BenchmarkQueryScores(ItineraryPredictions):
    """Each itinerary method's prediction and scores for each left-out trajectory."""

    seed = dy.Int32(description="The random seed, for methods that use folds or random numbers.")


class BenchmarkItineraries(ItineraryMetrics):
    """Every itinerary method's scores."""

    f1_spread = dy.Float64(nullable=True, description="The standard deviation of f1 over seeds.")
    pairs_f1_spread = dy.Float64(nullable=True, description="The standard deviation of pairs_f1 over seeds.")


class BenchmarkDayScores(Table):
    """Each method's plan of eight hours for each held-out visitor, from their first place."""

    method = dy.String(description="The method.")
    user_id = dy.String(description="The visitor.")
    planned = dy.List(dy.String(), description="The plan's places in order.")
    share_seen = dy.Float64(description="The fraction of the visitor's other places that the plan includes.")
    top_sights = dy.Int32(description="How many of the city's five most visited sights the plan includes.")


class BenchmarkDays(Table):
    """Each method's scores under the protocol day."""

    method = dy.String(description="The method.")
    visitors = dy.Int32(description="The number of scored visitors.")
    share_seen = dy.Float64(description="The mean fraction of a visitor's other places that the plan includes.")
    standard_error = dy.Float64(nullable=True, description="The standard error of the mean score.")
    top_sights = dy.Float64(description="The mean number of the city's five most visited sights in a plan.")
    places = dy.Float64(description="The mean number of places in a plan.")
    compared_with = dy.String(nullable=True, description="The best other method by share_seen, excluding default.")
    lead = dy.Float64(nullable=True, description="The mean paired difference from compared_with.")
    p_value = dy.Float64(nullable=True, description="The p-value of lead, by a two-sided paired t-test.")


class BenchmarkArchive(Table):
    """The scores of custom methods on earlier data. They are not comparable with the current scores."""

    batch = dy.Int32(description="The batch number, from 1. A batch's rows were scored on the same data.")
    protocol = dy.String(description="A recommendation protocol, day, or leave_one_out.")
    method = dy.String(description="The method.")
    metric = dy.String(description="Such as ndcg@10, f1, pairs_f1 or share_seen.")
    value = dy.Float64(description="The mean score.")
    standard_error = dy.Float64(nullable=True, description="The standard error of the mean score.")
    cases = dy.Int32(description="The number of scored users or queries.")
    compared_with = dy.String(nullable=True, description="The best baseline on that data.")
    lead = dy.Float64(nullable=True, description="The mean paired difference from compared_with.")


BENCHMARK_SCHEMAS: tuple[type[Table], ...] = (
    BenchmarkRecommendations,
    BenchmarkAblations,
    BenchmarkTopics,
    BenchmarkItineraries,
    BenchmarkDays,
    BenchmarkSkips,
    BenchmarkUserScores,
    BenchmarkQueryScores,
    BenchmarkDayScores,
    BenchmarkArchive,
)
