"""Alternative backbones and GPU failures. The GPU is mocked."""

import copy

import numpy as np
import polars as pl
import pytest
import torch

from geoassets import UserError
from geoassets.common.workspace import Workspace
from geoassets.config.pictures import BackboneSettings
from geoassets.demo.drawings import draw_place
from geoassets.pictures import devices, features, network


@pytest.fixture
def picture_paths(tmp_path):
    for index in range(5):
        draw_place("garden", str(index)).save(tmp_path / f"{index}.jpg")
    return sorted(tmp_path.glob("*.jpg"))


@pytest.mark.parametrize("backbone_name", ["swinv2_tiny_window8_256", "test_vit", "eva02_tiny_patch14_336"])
def test_pictures_are_resized_to_network_input_size(picture_paths, backbone_name):
    model = network.create_network(backbone_name, pretrained=False)
    [embeddings] = network.Embedder(model, "cpu").embed(picture_paths[:1])
    assert embeddings.shape == (1, model.num_features)


def test_default_backbone_revision_is_pinned(monkeypatch):
    received_options = {}
    monkeypatch.setattr(
        "timm.create_model", lambda _, **options: received_options.update(options) or torch.nn.Identity()
    )
    network.create_network(BackboneSettings().name)
    assert len(received_options["pretrained_cfg_overlay"]["hf_hub_id"].partition("@")[2]) == 40


@pytest.mark.parametrize("max_batch_size", [2, 0])
def test_gpu_out_of_memory_reduces_batch_size_or_falls_back_to_cpu(picture_paths, max_batch_size, monkeypatch, capsys):
    embedder = network.Embedder(network.create_network("test_resnet", pretrained=False), "cpu")
    expected, compute_features = np.concatenate(list(embedder.embed(picture_paths))), embedder._compute_features

    def compute_with_memory_limit(pixels):
        if embedder.device.type == "cuda" and len(pixels) > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory")
        with monkeypatch.context() as patch:
            patch.setattr(embedder, "device", torch.device("cpu"))
            return compute_features(pixels)

    embedder.device, embedder._compute_features = torch.device("cuda"), compute_with_memory_limit
    assert np.concatenate(list(embedder.embed(picture_paths))) == pytest.approx(expected, abs=0.02)
    assert (embedder.device.type, "too little free memory" in capsys.readouterr().err) == (
        ("cuda", False) if max_batch_size else ("cpu", True)
    )


def simulate_gpu(monkeypatch, gpu_has_bfloat16, cpu_has_bfloat16, picture_limit):
    """Make `Embedder` start on a mock GPU, which runs out of memory after `picture_limit` pictures."""
    gpu, compute_features = torch.device("cpu", 0), network.Embedder._compute_features

    def compute_until_limit(embedder, pixels):
        nonlocal picture_limit
        if embedder.device != torch.device("cpu"):
            if len(pixels) > picture_limit:
                embedder.device = torch.device("cuda")
                raise torch.OutOfMemoryError
            embedder.device = gpu
            picture_limit -= len(pixels)
        return compute_features(embedder, pixels)

    monkeypatch.setattr(network, "choose_device", lambda name: gpu if name == "auto" else torch.device(name))
    monkeypatch.setattr(network, "has_bfloat16", lambda device: gpu_has_bfloat16 if device == gpu else cpu_has_bfloat16)
    monkeypatch.setattr(network.Embedder, "_compute_features", compute_until_limit)


@pytest.mark.parametrize(("gpu_has_bfloat16", "cpu_has_bfloat16"), [(True, False), (False, True), (True, True)])
def test_features_after_fallback_equal_those_of_the_cpu_alone(
    picture_paths, tmp_path, monkeypatch, gpu_has_bfloat16, cpu_has_bfloat16
):
    torch.manual_seed(0)
    model = network.create_network("test_vit", pretrained=False)
    model.register_buffer("scale", torch.tensor(1.003), persistent=False)  # bfloat16 rounds it to 1.
    model.register_forward_hook(lambda module, _, output: output * module.scale)
    monkeypatch.setattr(features, "_load_network", lambda *_: (copy.deepcopy(model), None))
    simulate_gpu(monkeypatch, gpu_has_bfloat16, cpu_has_bfloat16, picture_limit=2)
    pictures = pl.DataFrame([(path.stem, path.name) for path in picture_paths], ["content_hash", "file"], orient="row")

    def compute_embeddings(cache_name, device):
        workspace = Workspace(tmp_path, {}, tmp_path / cache_name, tmp_path)
        output = features.embed_pictures(workspace, pictures, BackboneSettings(name="test_vit", device=device))
        return np.array(output.table["features"].to_list())

    expected = compute_embeddings("cpu_cache", "cpu")
    actual = compute_embeddings("gpu_cache", "auto")
    # In bfloat16, the batch size affects the rounding.
    assert actual == pytest.approx(expected, abs=0.05 if cpu_has_bfloat16 else 1e-5)
    is_rounded = (torch.tensor(actual).bfloat16().double().numpy() == actual).all(axis=1)
    assert is_rounded.tolist() == [cpu_has_bfloat16] * len(picture_paths)
    monkeypatch.delattr(features, "_load_network")
    assert (compute_embeddings("gpu_cache", "auto") == actual).all()


def test_named_gpu_without_free_memory_falls_back_to_cpu(monkeypatch, capsys):
    def raise_out_of_memory(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(torch, "ones", raise_out_of_memory)
    assert devices.choose_device("cuda:1").type == "cpu"
    assert "too little free memory" in capsys.readouterr().err


def test_unsupported_gpu_falls_back_to_cpu_unless_requested(monkeypatch, capsys):
    def raise_no_kernel_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_no_kernel_error)
    assert devices.choose_device("auto").type == "cpu"
    assert "no kernel image" in capsys.readouterr().err
    with pytest.raises(UserError, match="cannot use the device 'cuda:1'"):
        devices.choose_device("cuda:1")
