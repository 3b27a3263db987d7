"""Item cold start on the city `europe`: picture backbone selection, and controls without pictures or coordinates."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measurement import print_table
from geoassets.common.workspace import Workspace
from geoassets.config.pictures import BackboneSettings
from geoassets.evaluation import protocols
from geoassets.evaluation.benchmark import load_benchmark_data
from geoassets.pictures.features import embed_pictures
from geoassets.recommend.content import PlaceContent
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.methods.popularity import Popularity
from geoassets.recommend.methods.two_stage import TwoStageRecommender
from geoassets.recommend.validation.splits import Split
from geoassets.recommend.validation.tuning import compute_validation_score
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity
from geoassets.storage.store import CityStore

BACKBONES = ("resnet18.a1_in1k", "vgg16.tv_in1k", "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m")
_FACTORIZATION_PARAMETERS = {"confidence": 2, "smoothing": 0.01, "shrinkage": 0.3}
"""Fixed hyperparameters, so that the variants differ only in their input."""
_MODEL_SELECTION_SEEDS = range(100, 103)


def _score_default_method(split: Split, content: PlaceContent) -> float:
    train = replace(split.train, content=content)
    return compute_validation_score(
        TwoStageRecommender(_FACTORIZATION_PARAMETERS).fit(train), replace(split, train=train)
    )


def _shuffle_pictures(content: PlaceContent, seed: int) -> PlaceContent:
    permutation = np.random.default_rng(seed).permutation(content.places.height)
    return replace(content, picture_place_indices=permutation[content.picture_place_indices])


def compare_backbones(data_directory: Path) -> None:
    """Print nDCG@10 for each backbone, on seeds disjoint from those of the reported results."""
    store = CityStore(DataDirectory.from_path(data_directory), "europe")
    dataset = load_benchmark_data(PublishedCity(store))[0]
    pictures = PublishedCity(store).read_table("pictures")
    splits = [
        trial.split for seed in _MODEL_SELECTION_SEEDS for trial in protocols.generate_new_place_trials(dataset, seed)
    ]
    rows = []
    for name in BACKBONES:
        features = embed_pictures(
            Workspace(store.input_directory, {}, store.data_directory.cache, store.history_directory),
            pictures,
            BackboneSettings(name=name),
        )
        scores = [_score_default_method(split, PlaceContent.from_tables(dataset.pois, features)) for split in splits]
        rows.append((name, f"{np.mean(scores):.3f}"))
    print_table(["backbone", "nDCG@10 of default"], rows)


def evaluate_controls(data_directory: Path) -> None:
    """Print nDCG@10 for random ranking, shuffled pictures, coordinates only and pictures only."""
    dataset: Dataset = load_benchmark_data(PublishedCity(CityStore(DataDirectory.from_path(data_directory), "europe")))[
        0
    ]
    pois_without_coordinates = dataset.content.places.with_columns(
        lat=pl.lit(None, pl.Float64), lon=pl.lit(None, pl.Float64)
    )
    pictures_only = replace(dataset.content, places=pois_without_coordinates)
    variants = {
        "random": lambda split, seed: compute_validation_score(Popularity(seed=seed).fit(split.train), split),
        "pictures alone, shuffled": lambda split, seed: _score_default_method(
            split, _shuffle_pictures(pictures_only, seed)
        ),
        "position alone": lambda split, _: _score_default_method(split, PlaceContent.from_tables(dataset.pois, None)),
        "pictures alone": lambda split, _: _score_default_method(split, pictures_only),
    }
    trials = list(protocols.generate_trials("new_only", dataset))

    def compute_row(name: str) -> tuple[str, str]:
        return name, f"{np.mean([variants[name](trial.split, trial.seed) for trial in trials]):.3f}"

    print_table(["what default is given", "nDCG@10"], map(compute_row, variants))


BENCHMARK_FUNCTIONS = (compare_backbones, evaluate_controls)
