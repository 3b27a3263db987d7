from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from geoassets.common.arrays import matrix_to_lists
from geoassets.common.output import StepOutput
from geoassets.config.recommend import FactorSettings
from geoassets.config.section import Settings
from geoassets.demo.cities import write_city_with_pois
from geoassets.demo.town import Town
from geoassets.recommend.dataset import Dataset
from geoassets_tests.helpers import build_assets


@cache
def build_synthetic_tables():
    """Build a synthetic city with tags, weather and noisy one-hot categories as image features."""
    with TemporaryDirectory() as directory:
        write_city_with_pois(Path(directory), Town(4, 25, 200), with_pictures=False)
        city = build_assets(Path(directory), "visit_contexts", "trajectory_stops")
    category_indices = np.repeat(city.pois["category"].rank("dense").to_numpy(), 2)
    features = np.eye(12)[category_indices] + np.random.default_rng(0).normal(0, 0.1, (len(category_indices), 12))
    user_ids = [None, "u001"] * city.pois.height
    city.features = StepOutput(
        pl.DataFrame(
            {"poi_id": np.repeat(city.pois["poi_id"], 2), "user_id": user_ids, "features": matrix_to_lists(features)}
        )
    )
    return city


def make_small_settings(*sections):
    return Settings.from_sections([FactorSettings(dimensions=8), *sections])


def build_dataset():
    city = build_synthetic_tables()
    return Dataset.from_tables(city.visits, city.pois, city.visit_contexts, city.features)
