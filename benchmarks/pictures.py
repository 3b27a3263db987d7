"""Feature extraction from 1024 × 768 JPEG files, compared with a standard PyTorch loop on the same backbone."""

import copy
import os
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import datasets, transforms

from benchmarks.measurement import create_temporary_directory, measure_seconds, print_table
from geoassets.common.parallelism import get_cpu_count
from geoassets.pictures.network import Embedder, create_network

INPUT_SIZE_PIXELS = 224
BACKBONES = ("vit_base_patch14_dinov2.lvd142m", "vgg16.tv_in1k")


def run_baseline_loop(network: torch.nn.Module, directory: Path, device: str) -> np.ndarray:
    """Return the features of the pictures in `directory`, computed with a standard `DataLoader` loop."""
    data_config = timm.data.resolve_model_data_config(network)
    transform_steps = [
        transforms.Resize((INPUT_SIZE_PIXELS, INPUT_SIZE_PIXELS)),
        transforms.ToTensor(),
        transforms.Normalize(data_config["mean"], data_config["std"]),
    ]
    pictures = datasets.ImageFolder(directory, transforms.Compose(transform_steps))
    loader = torch.utils.data.DataLoader(pictures, 64, num_workers=get_cpu_count(), pin_memory=device == "cuda")
    with torch.no_grad():
        return torch.cat([network(batch.to(device)).cpu() for batch, _ in loader]).numpy()


def compare_throughput(
    network: torch.nn.Module, source_paths: list[Path], device: str, picture_count: int
) -> list[object]:
    """Return the dtype, the pictures per second of both loops, their ratio, and the minimum cosine similarity."""
    with create_temporary_directory() as directory:
        (directory / "all").mkdir()
        paths = [directory / "all" / f"{index:06}.jpg" for index in range(picture_count)]
        for index, path in enumerate(paths):
            if index < len(source_paths):
                Image.open(source_paths[index]).convert("RGB").resize((1024, 768)).save(path, quality=90)
            else:
                os.link(paths[index % len(source_paths)], path)
        embedder = Embedder(copy.deepcopy(network), device)
        baseline_network = network.to(device)
        features = {}
        list(embedder.embed(paths[: 2 * embedder.batch_size]))
        baseline_network(torch.zeros(2, 3, INPUT_SIZE_PIXELS, INPUT_SIZE_PIXELS, device=device))
        baseline_seconds = measure_seconds(
            lambda: features.update(stock=run_baseline_loop(baseline_network, directory, device))
        )
        embedder_seconds = measure_seconds(lambda: features.update(ours=np.concatenate(list(embedder.embed(paths)))))
    min_cosine_similarity = torch.cosine_similarity(*map(torch.from_numpy, features.values())).min().item()
    return [
        str(embedder.dtype).removeprefix("torch."),
        picture_count / baseline_seconds,
        picture_count / embedder_seconds,
        baseline_seconds / embedder_seconds,
        f"{min_cosine_similarity:.4f}",
    ]


def compare_with_baseline_loop(data_directory: Path) -> None:
    """Print the throughput of both loops for each backbone and available device."""
    source_paths = sorted((data_directory / "cities/europe/pictures").glob("*/1.jpg"))
    cases = [("cpu", 32 * get_cpu_count()), *([("cuda", 20_000)] if torch.cuda.is_available() else [])]
    print_table(
        ["backbone", "device", "precision", "stock, pictures/s", "ours", "ratio", "least cosine"],
        (
            (name, device, *compare_throughput(create_network(name), source_paths, device, picture_count))
            for name in BACKBONES
            for device, picture_count in cases
        ),
    )


BENCHMARK_FUNCTIONS = (compare_with_baseline_loop,)
