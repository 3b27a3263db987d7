"""Neural collaborative filtering (He et al., 2017): a product of embeddings joined with a multilayer perceptron."""

import torch
from torch.nn.functional import softplus

from geoassets.recommend.dataset import Dataset
from geoassets.recommend.method import Parameters, grid
from geoassets.recommend.methods.neural import GradientModel


class Ncf(GradientModel):
    """NCF with half of the dimensions in the element-wise product, and half in the multilayer perceptron."""

    name = "ncf"
    scores_new_places = False
    negative_sample_count = 4
    learning_rate = 0.003

    @classmethod
    def candidates(cls, data: Dataset) -> list[Parameters]:
        return grid(epochs=(10, 6, 15, 25), penalty=(0.01, 0.001, 0.1))

    def initialise_weights(self, dataset: Dataset) -> dict[str, torch.Tensor]:
        self.half_dimensions = half_dimensions = max(1, self.dimensions // 2)
        return {
            "users": self.sample_normal(dataset.shape[0], 2 * half_dimensions),
            "places": self.sample_normal(dataset.shape[1], 2 * half_dimensions),
            "first": self.sample_normal(2 * half_dimensions, 2 * half_dimensions, std=half_dimensions**-0.5),
            "first_bias": torch.zeros(2 * half_dimensions),
            "second": self.sample_normal(2 * half_dimensions, half_dimensions, std=half_dimensions**-0.5),
            "second_bias": torch.zeros(half_dimensions),
            "output": self.sample_normal(2 * half_dimensions, std=half_dimensions**-0.5),
            "output_bias": torch.zeros(1),
        }

    def _compute_logits(self, user_embeddings: torch.Tensor, place_embeddings: torch.Tensor) -> torch.Tensor:
        """Return the logits of user and place embeddings whose shapes broadcast."""
        weights, half_dimensions = self.weights, self.half_dimensions
        hidden = (
            user_embeddings[..., half_dimensions:] @ weights["first"][:half_dimensions]
            + place_embeddings[..., half_dimensions:] @ weights["first"][half_dimensions:]
        )
        hidden = ((hidden + weights["first_bias"]).relu() @ weights["second"] + weights["second_bias"]).relu()
        concatenated = torch.cat(
            [user_embeddings[..., :half_dimensions] * place_embeddings[..., :half_dimensions], hidden], dim=-1
        )
        return concatenated @ weights["output"] + weights["output_bias"]

    def compute_loss(self, users: torch.Tensor, positives: torch.Tensor, negatives: torch.Tensor) -> torch.Tensor:
        user_embeddings = self.weights["users"][users, None]
        place_embeddings = self.weights["places"][torch.column_stack([positives, negatives])]
        logits = self._compute_logits(user_embeddings, place_embeddings)
        cross_entropy = softplus(-logits[:, 0]).sum() + softplus(logits[:, 1:]).sum()
        return cross_entropy + self.parameters["penalty"] * (
            10 * user_embeddings.square().sum() + place_embeddings.square().sum() / 10
        )

    def predict_scores(self, users: torch.Tensor) -> torch.Tensor:
        return self._compute_logits(self.weights["users"][users, None], self.weights["places"][None])
