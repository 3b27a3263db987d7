"""Batched inference of a pretrained network on picture files."""

import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from geoassets.common.parallelism import get_cpu_count
from geoassets.pictures.decoding import load_resized_pixels
from geoassets.pictures.devices import (
    OUT_OF_MEMORY_REASON,
    choose_device,
    fall_back_to_cpu,
    has_bfloat16,
    is_out_of_memory,
)
from geoassets.pictures.weights import PINNED_REVISIONS

_DINOV2_INPUT_PIXELS = 224
"""DINOv2's default of 518 pixels is seven times slower, and the model was also trained at 224."""


def create_network(name: str, weights_path: Path | None = None, pretrained: bool = True) -> torch.nn.Module:
    """Return the timm model `name` without its classifier, with weights from `weights_path` or the Hugging Face hub."""
    config_overrides: dict[str, object] = {"file": str(weights_path)} if weights_path else {}
    model_options: dict[str, Any] = {}
    if "dinov2" in name:
        model_options["img_size"] = _DINOV2_INPUT_PIXELS
        config_overrides["input_size"] = (3, _DINOV2_INPUT_PIXELS, _DINOV2_INPUT_PIXELS)
    if (repository := get_hub_repository(name)) in PINNED_REVISIONS:
        config_overrides["hf_hub_id"] = f"{repository}@{PINNED_REVISIONS[repository]}"
    return timm.create_model(
        name, pretrained=pretrained, pretrained_cfg_overlay=config_overrides, num_classes=0, **model_options
    ).eval()


def get_hub_repository(name: str) -> str | None:
    """Return the hub repository of the timm model `name`, or None. Raise `RuntimeError` if `name` is unknown."""
    configuration = timm.get_pretrained_cfg(name, allow_unregistered=False)
    return configuration.hf_hub_id if configuration else None


def detach_fc7(vgg: Any) -> dict[str, np.ndarray]:
    """Remove the fully connected layer FC7 from `vgg`, so that it outputs FC6, and return FC7's weight and bias."""
    fc7 = vgg.pre_logits.fc2
    vgg.pre_logits.fc2 = torch.nn.Identity()
    return {"fc7.weight": fc7.weight.detach().flatten(1).numpy(), "fc7.bias": fc7.bias.detach().numpy()}


def hash_weights(network: torch.nn.Module) -> str:
    """Return a hash of the state of `network`, as 32 hexadecimal digits."""
    hasher = hashlib.sha256()
    for tensor in network.state_dict().values():
        hasher.update(tensor.contiguous().numpy().data)
    return hasher.hexdigest()[:32]


class Embedder:
    """Runs a network on pictures, in bfloat16 if the hardware supports it, while threads decode the next batches."""

    def __init__(self, network: torch.nn.Module, device: str = "auto") -> None:
        configuration = timm.data.resolve_model_data_config(network)
        self.network = network
        self._original_tensors = [tensor.data for tensor in self._list_tensors()]
        """The unrounded weights. Converting `network` back from bfloat16 would not restore them."""
        self.input_size = configuration["input_size"][:0:-1]
        self._channel_mean_and_std = 255 * torch.tensor([configuration["mean"], configuration["std"]]).view(
            2, 1, 3, 1, 1
        )
        self.device = choose_device(device)
        try:
            self._move_to_device(self.device)
        except RuntimeError as error:
            self._recover_from_out_of_memory(error, 1)

    @property
    def precision(self) -> str:
        """The name of the latest batch's dtype, "bfloat16" or "float32". A fallback to the CPU may change it."""
        return str(self.dtype).removeprefix("torch.")

    def _list_tensors(self) -> list[torch.Tensor]:
        """Return all parameters and buffers. `state_dict` omits some buffers, which are rounded too."""
        named_tensors = chain(
            self.network.named_parameters(remove_duplicate=False), self.network.named_buffers(remove_duplicate=False)
        )
        return [tensor for _, tensor in named_tensors]

    def _move_to_device(self, device: torch.device) -> None:
        """Convert the original weights for `device`, and reset `batch_size`."""
        for tensor, original_tensor in zip(self._list_tensors(), self._original_tensors, strict=True):
            tensor.data = original_tensor
        self.dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        self.device = device
        if device.type == "cuda":
            base_batch_size = 256
        elif self.dtype == torch.bfloat16:
            base_batch_size = 32
        else:
            base_batch_size = 8
        self.batch_size = max(1, base_batch_size * 224**2 // max(self.input_size[0] * self.input_size[1], 224**2))
        self.network.to(device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _recover_from_out_of_memory(self, error: RuntimeError, failed_batch_size: int) -> None:
        """Halve the batch size after a GPU ran out of memory, or fall back to the CPU if it was 1.

        Any other `error` is raised again.
        """
        if self.device.type == "cpu" or not is_out_of_memory(error):
            raise error
        self.batch_size = failed_batch_size // 2
        if not self.batch_size:
            self._move_to_device(fall_back_to_cpu(OUT_OF_MEMORY_REASON))

    def embed(self, paths: Sequence[Path]) -> Iterator[np.ndarray]:
        """Yield (pictures, features) arrays, one per batch, in the order of `paths`."""
        for pixels in self._decode_batches(paths):
            while len(pixels):
                try:
                    features = self._compute_features(pixels[: self.batch_size])
                except RuntimeError as error:
                    self._recover_from_out_of_memory(error, min(len(pixels), self.batch_size))
                else:
                    pixels = pixels[len(features) :]
                    yield features

    @torch.inference_mode()
    def _compute_features(self, pixels: torch.Tensor) -> np.ndarray:
        mean, std = self._channel_mean_and_std.to(self.device)
        normalised = (pixels.to(self.device).permute(0, 3, 1, 2) - mean) / std
        return self.network(normalised.to(self.dtype)).float().flatten(1).cpu().numpy()

    def _decode_batches(self, paths: Sequence[Path]) -> Iterator[torch.Tensor]:
        pending_batches: deque[list[Future[np.ndarray]]] = deque()
        batch_size = self.batch_size
        with ThreadPoolExecutor(get_cpu_count()) as pool:
            for start in range(0, len(paths), batch_size):
                pending_batches.append(
                    [
                        pool.submit(load_resized_pixels, path, self.input_size)
                        for path in paths[start : start + batch_size]
                    ]
                )
                while len(pending_batches) > 2 or (pending_batches and start + batch_size >= len(paths)):
                    yield torch.from_numpy(np.stack([future.result() for future in pending_batches.popleft()]))
