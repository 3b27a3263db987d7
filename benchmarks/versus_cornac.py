"""`ncf` and `vbpr` compared with the Cornac implementations, on the same split and tuning budget."""

from collections import OrderedDict
from pathlib import Path
from typing import Self

import cornac
import numpy as np

from benchmarks.measurement import measure_seconds, print_table
from geoassets.evaluation.benchmark import load_benchmark_data
from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, Recommender, grid
from geoassets.recommend.methods.ncf import Ncf
from geoassets.recommend.methods.vbpr import Vbpr
from geoassets.recommend.validation.splits import split_warm_start
from geoassets.recommend.validation.tuning import compute_validation_score, tune_parameters
from geoassets.storage.data_directory import DataDirectory
from geoassets.storage.published import PublishedCity
from geoassets.storage.store import CityStore


class CornacRecommender(Recommender):
    """An adapter from a Cornac model to the `Recommender` interface."""

    def create_model(self, data: Dataset) -> cornac.models.Recommender:
        raise NotImplementedError

    def fit(self, data: Dataset) -> Self:
        user_indices, poi_indices = (OrderedDict((index, index) for index in range(size)) for size in data.shape)
        interactions = (*data.visited.nonzero(), np.ones(data.visited.nnz))
        train = cornac.data.Dataset(*data.shape, user_indices, poi_indices, interactions, seed=self.seed)
        if self.needs_pictures:
            train.add_modalities(
                item_image=cornac.data.ImageModality(features=data.content.compute_centred_picture_means(data.content))
            )
        self.model = self.create_model(data).fit(train)
        return self

    def scores(self, users: np.ndarray) -> np.ndarray:
        return np.array([np.ravel(self.model.score(user)) for user in users])


class CornacNcf(CornacRecommender):
    """Cornac's NeuMF."""

    name = "Cornac's NeuMF"

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(num_epochs=(2, 5, 10), lr=(0.001, 0.005), reg=(0, 0.001))

    def create_model(self, data: Dataset) -> cornac.models.Recommender:
        architecture = {"num_factors": 16, "layers": (32, 32, 16), "num_neg": 4, "backend": "pytorch"}
        return cornac.models.NeuMF(**architecture, **self.parameters, seed=self.seed, verbose=False)


class CornacVbpr(CornacRecommender):
    """Cornac's VBPR."""

    name = "Cornac's VBPR"
    needs_pictures = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(n_epochs=(5, 20), lambda_w=(0.01, 0.1, 1), lambda_e=(0, 1))

    def create_model(self, data: Dataset) -> cornac.models.Recommender:
        return cornac.models.VBPR(k=16, k2=16, **self.parameters, seed=self.seed, verbose=False)


def compare_on_warm_split(data_directory: Path) -> None:
    """Print nDCG@10 and the fit time of each implementation over three seeds."""

    def compute_row(city: str, method: type[Recommender]) -> tuple[object, ...]:
        split = split_warm_start(
            load_benchmark_data(PublishedCity(CityStore(DataDirectory.from_path(data_directory), city)))[0]
        )
        parameters, models = tune_parameters(method, split.train), []
        fit_durations = [
            measure_seconds(lambda: models.append(method(parameters, seed).fit(split.train)))  # noqa: B023
            for seed in range(3)
        ]
        scores = [compute_validation_score(model, split) for model in models]
        return (
            city,
            method.name,
            f"{np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}",
            float(np.median(fit_durations)),
        )

    cases = (("toronto", Ncf), ("toronto", CornacNcf), ("europe", Vbpr), ("europe", CornacVbpr))
    print_table(["city", "method", "nDCG@10 ± spread", "fit, s"], (compute_row(*case) for case in cases))


BENCHMARK_FUNCTIONS = (compare_on_warm_split,)
