"""Visual Bayesian personalised ranking (He and McAuley, 2016)."""

import numpy as np
import torch
from torch.nn.functional import softplus

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, grid
from geoassets.recommend.methods.neural import GradientModel


class Vbpr(GradientModel):
    """A score is a bias, a latent term, a visual term (user factors · projected picture features) and a visual bias.

    Half of the dimensions are latent, and half visual.
    """

    name = "vbpr"
    negative_sample_count = 1
    learning_rate = 0.02
    needs_pictures = True

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(epochs=[25], penalty=(0.05, 0.015, 0.15), visual_penalty=(0.001, 0.0001, 0.005, 0.02))

    def initialise_weights(self, dataset: Dataset) -> dict[str, torch.Tensor]:
        half_dimensions = max(1, self.dimensions // 2)
        self.picture_means = torch.from_numpy(
            dataset.content.compute_centred_picture_means(dataset.content).astype(np.float32)
        )
        self.has_visits = torch.from_numpy(dataset.visitors > 0)[:, None]
        return {
            "users": self.sample_normal(dataset.shape[0], 2 * half_dimensions),
            "places": self.sample_normal(dataset.shape[1], half_dimensions + 1),
            "projection": self.sample_normal(self.picture_means.shape[1], half_dimensions + 1),
        }

    def _compute_place_terms(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return each place's concatenated latent and visual factors, and the sum of its two biases."""
        latent = self.weights["places"] * self.has_visits
        visual = self.picture_means @ self.weights["projection"]
        return torch.cat([latent[:, 1:], visual[:, 1:]], dim=1), latent[:, 0] + visual[:, 0]

    def compute_loss(self, users: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor) -> torch.Tensor:
        factors, bias = self._compute_place_terms()
        user_factors = self.weights["users"][users]
        negative = negatives[:, 0]
        margin = (user_factors * (factors[positives] - factors[negative])).sum(dim=1) + bias[positives] - bias[negative]
        embedding_norm = (
            user_factors.square().sum() + self.weights["places"][torch.cat([positives, negative])].square().sum() / 2
        )
        projection_norm = len(users) * self.weights["projection"].square().sum()
        return (
            softplus(-margin).sum()
            + self.parameters["penalty"] * embedding_norm
            + self.parameters["visual_penalty"] * projection_norm
        )

    def predict_scores(self, users: torch.Tensor) -> torch.Tensor:
        factors, bias = self._compute_place_terms()
        return self.weights["users"][users] @ factors.T + bias
