"""The CNNMF paper's map from picture features to place factors, trained with the paper's gradient descent settings.

Its layers are FC7, the VGG image network's fully connected layer after FC6, and a linear output layer.
"""

from typing import Any

import numpy as np

from geoassets.recommend.cold_start.head import Head
from geoassets.recommend.content import PlaceContent

_LEARNING_RATE = 0.001
_BATCH_SIZE = 128
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.0005
_VALIDATION_STRIDE = 10


def fit_network_head(
    content: PlaceContent, targets: np.ndarray, is_training: np.ndarray, epochs: int, seed: int = 0
) -> Head:
    """Return a head fitted to `targets` (places × dimensions) on the pictures of the places where `is_training`.

    If the features come from FC6, FC7 starts from its pretrained weights. Every tenth place is held out for validation.
    """
    import torch

    rng = np.random.default_rng(seed)
    places = rng.permutation(np.flatnonzero(is_training & content.has_pictures))
    validation_places = places[1::_VALIDATION_STRIDE]
    training_pictures = np.flatnonzero(np.isin(content.picture_place_indices, np.setdiff1d(places, validation_places)))
    validation_pictures = np.flatnonzero(np.isin(content.picture_place_indices, validation_places))
    target_mean = targets[places].mean(axis=0)
    output_layer = {
        "output.weight": np.zeros((len(target_mean), content.picture_features.shape[1]), np.float32),
        "output.bias": target_mean,
    }
    weights = {
        name: torch.tensor(array, requires_grad=True)
        for name, array in {**content.pretrained_layers, **output_layer}.items()
    }
    features, picture_targets = (
        torch.tensor(array) for array in (content.picture_features, targets[content.picture_place_indices])
    )
    optimiser = torch.optim.SGD(weights.values(), lr=_LEARNING_RATE, momentum=_MOMENTUM, weight_decay=_WEIGHT_DECAY)
    target_variance = max(float(targets[places].var(axis=0).mean()), 1e-12)
    losses = []
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(training_pictures), -(-len(training_pictures) // _BATCH_SIZE)):
            optimiser.zero_grad()
            ((_run_forward_pass(weights, features[batch]) - picture_targets[batch]) ** 2).mean().backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 10)
            optimiser.step()
        with torch.no_grad():
            losses.append(
                float(
                    (
                        (
                            _run_forward_pass(weights, features[validation_pictures])
                            - picture_targets[validation_pictures]
                        )
                        ** 2
                    ).mean()
                )
                / target_variance
            )
    arrays = {name: tensor.detach().numpy() for name, tensor in weights.items()} | {"mean": target_mean}
    return Head("network", arrays, predict_network_head(arrays, content), np.array(losses))


def predict_network_head(arrays: dict[str, np.ndarray], content: PlaceContent) -> np.ndarray:
    """Return each place's mean network output over its pictures, or the mean target if it has none."""
    estimates = np.tile(arrays["mean"], (content.places.height, 1))
    if content.has_pictures.any():
        estimates[content.has_pictures] = content.average_per_place(
            _run_forward_pass(arrays, content.picture_features)
        )[content.has_pictures]
    return estimates


def _run_forward_pass(weights: Any, features: Any) -> Any:
    """Return the network output for NumPy arrays or torch tensors."""
    if "fc7.weight" in weights:
        features = (features @ weights["fc7.weight"].T + weights["fc7.bias"]).clip(min=0)
    return features @ weights["output.weight"].T + weights["output.bias"]
