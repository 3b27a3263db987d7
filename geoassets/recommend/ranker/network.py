"""A network with one hidden layer that adds feature interactions to the linear softmax model.

On the same features, LightGBM's ranker scored no higher and took several times as long. The network is written in
NumPy, because torch takes seconds to import.
"""

from collections.abc import Mapping

import numpy as np

from geoassets.common.softmax import RankingBatch, compute_logits, compute_softmax

_HIDDEN_SIZE = 48
_BATCH_SIZE = 128
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.05
_MAX_EPOCHS = 16
_TRAINING_CANDIDATE_BUDGET = 12_000_000
"""The candidates processed over all epochs. A large city therefore gets fewer epochs, but at least three."""


def compute_model_logits(
    features: np.ndarray, query_features: np.ndarray, model: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return the logits as queries × candidates. `model` has `linear` weights, and optionally network layers."""
    logits = compute_logits(features, query_features, model["linear"])
    if "output" not in model:
        return logits
    for start in range(0, len(logits), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        hidden = np.maximum(_build_inputs(features[rows], query_features[rows], model) @ model["hidden"], 0)
        logits[rows] += (hidden @ model["output"]).reshape(-1, logits.shape[1])
    return logits


def _build_inputs(features: np.ndarray, query_features: np.ndarray, model: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return one row per query and candidate: the standardised features, then its `query_features`."""
    query_count, feature_count, candidate_count = features.shape
    inputs = np.empty((query_count, candidate_count, feature_count + query_features.shape[1]), dtype=np.float32)
    inputs[:, :, :feature_count] = (features.transpose(0, 2, 1) - model["mean"]) * model["scale"]
    inputs[:, :, feature_count:] = query_features[:, None]
    return inputs.reshape(query_count * candidate_count, -1)


def fit_network(training_data: RankingBatch, linear_logits: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Return the layers and input scaling that minimise the cross-entropy of `linear_logits` plus the network output.

    The optimiser is Adam with weight decay.
    """
    rng = np.random.default_rng(seed)
    query_count = len(linear_logits)
    sample = training_data.features[:: 1 + query_count // 2000]
    feature_std = sample.std(axis=(0, 2))
    scaler = {"mean": sample.mean(axis=(0, 2)), "scale": (feature_std > 1e-3) / feature_std.clip(1e-3)}
    hidden_layer = rng.normal(0, 0.15, (len(feature_std) + training_data.query_features.shape[1], _HIDDEN_SIZE)).astype(
        np.float32
    )
    output_layer = np.zeros(_HIDDEN_SIZE, dtype=np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in (hidden_layer, output_layer)]
    epoch_count = int(np.clip(_TRAINING_CANDIDATE_BUDGET // training_data.mask.size, 3, _MAX_EPOCHS))
    batches = [
        rows
        for _ in range(epoch_count)
        for rows in np.array_split(rng.permutation(query_count), 1 + query_count // _BATCH_SIZE)
    ]
    for step, rows in enumerate(batches, 1):
        batch = training_data[rows]
        inputs = _build_inputs(batch.features, batch.query_features, scaler)
        hidden = inputs @ hidden_layer
        np.maximum(hidden, 0, out=hidden)
        probabilities = compute_softmax(
            linear_logits[rows] + (hidden @ output_layer).reshape(len(rows), -1), batch.mask
        )
        logit_gradients = (
            (probabilities * batch.target_weights.sum(axis=1, keepdims=True) - batch.target_weights)
            .astype(np.float32)
            .ravel()
        )
        inputs *= logit_gradients[:, None]
        gradients = inputs.T @ (hidden > 0).astype(np.float32) * output_layer, logit_gradients @ hidden
        learning_rate = _LEARNING_RATE * (1 - (step - 1) / len(batches))
        for layer, gradient, (first_moment, second_moment) in zip(
            (hidden_layer, output_layer), gradients, moments, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient**2 - second_moment)
            layer -= learning_rate * (
                first_moment / (1 - 0.9**step) / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-8)
                + _WEIGHT_DECAY * layer
            )
    return scaler | {"hidden": hidden_layer, "output": output_layer}
