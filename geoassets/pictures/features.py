"""Picture embeddings, cached by content hash across cities and runs."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import safetensors.numpy

from geoassets.common.errors import UserError, format_suggestions
from geoassets.common.file_errors import describe_file_error
from geoassets.common.files import read_json, write_atomically, write_text_atomically
from geoassets.common.hashes import hash_values
from geoassets.common.output import StepOutput
from geoassets.common.versions import get_code_versions
from geoassets.common.workspace import Workspace
from geoassets.config.pictures import BackboneSettings
from geoassets.pictures.weights import get_cached_revision, get_revision_path, print_download_notice
from geoassets.schemas.pictures import PictureFeatures

if TYPE_CHECKING:
    from geoassets.pictures.network import Embedder

_HEAD_LAYERS_FILE = "network"
"""The cache file that holds the unrounded weights of the layers after the embedding layer."""


class _WeightsUnavailableError(Exception):
    """The backbone's weights could not be downloaded."""


def embed_pictures(workspace: Workspace, pictures: pl.DataFrame, backbone: BackboneSettings) -> StepOutput:
    """Return `pictures` with their `features` from `backbone`.

    If the weights cannot be downloaded, the output is empty and has `retry` set. The cache has one directory per
    backbone and code version, with a subdirectory per set of weights, and a file per picture and precision. The network
    is loaded only on a cache miss, or if the machine has a different revision of the weights.
    """
    if pictures.is_empty():
        return StepOutput(PictureFeatures.create_empty_frame())
    if backbone.weights and backbone.weights not in workspace.file_hashes:
        raise UserError(f"city.toml: backbone.weights: the city directory has no weights file {backbone.weights!r}.")
    code_versions = get_code_versions(["geoassets.pictures.network"])
    backbone_directory = (
        workspace.cache_directory
        / "features"
        / hash_values(backbone.name, backbone.layer, workspace.file_hashes.get(backbone.weights or ""), code_versions)
    )
    paths_by_hash = {
        content_hash: workspace.input_directory / file
        for content_hash, file in pictures.select("content_hash", "file").iter_rows()
    }
    provenance = read_json(backbone_directory / "source.json")
    if (
        provenance is None
        or get_cached_revision(provenance["repository"]) not in (None, provenance["revision"])
        or any(
            _load_cached_arrays(backbone_directory / provenance["weights_hash"] / name) is None
            for name in (_HEAD_LAYERS_FILE, *_list_embedding_files(paths_by_hash, provenance["precision"]))
        )
    ):
        try:
            provenance = _fill_cache(
                backbone_directory,
                paths_by_hash,
                backbone,
                workspace.input_directory / backbone.weights if backbone.weights else None,
            )
        except _WeightsUnavailableError as error:
            return StepOutput(PictureFeatures.create_empty_frame(), retry_reason=str(error))
    cache_directory = backbone_directory / provenance["weights_hash"]
    embedding_files = _list_embedding_files(pictures["content_hash"], provenance["precision"])
    features = np.stack([safetensors.numpy.load_file(cache_directory / name)["features"] for name in embedding_files])
    return StepOutput(
        pictures.with_columns(
            backbone=pl.lit(backbone.name),
            weights_hash=pl.lit(provenance["weights_hash"]),
            features=pl.Series(features).arr.to_list(),
        ),
        arrays=safetensors.numpy.load_file(cache_directory / _HEAD_LAYERS_FILE),
        watched_paths=(get_revision_path(provenance["repository"]),)
        if get_cached_revision(provenance["repository"])
        else (),
    )


def _list_embedding_files(content_hashes: Iterable[str], precision: str) -> list[str]:
    return [_get_embedding_file(content_hash, precision) for content_hash in content_hashes]


def _get_embedding_file(content_hash: str, precision: str) -> str:
    """Return the name of an embedding's cache file. Erasure finds it by its stem, `content_hash`."""
    return f"{content_hash}.{precision}"


def _load_cached_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return the arrays in `path`, or None if the file is missing or corrupt."""
    try:
        return safetensors.numpy.load_file(path)
    except (FileNotFoundError, safetensors.SafetensorError):
        return None


def _save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(safetensors.numpy.save(arrays))


def _fill_cache(
    backbone_directory: Path, paths_by_hash: dict[str, Path], backbone: BackboneSettings, weights_path: Path | None
) -> dict[str, Any]:
    """Embed the pictures that are not cached, and return the weights' repository, revision, hash and precision."""
    from geoassets.pictures.network import Embedder, detach_fc7, hash_weights

    network, repository = _load_network(backbone, weights_path)
    provenance = {
        "repository": repository,
        "revision": get_cached_revision(repository),
        "weights_hash": hash_weights(network),
    }
    cache_directory = backbone_directory / str(provenance["weights_hash"])
    _save_arrays(cache_directory / _HEAD_LAYERS_FILE, detach_fc7(network) if backbone.layer == "fc6" else {})
    embedder = Embedder(network, backbone.device)
    # If a fallback to the CPU changes the precision, a second pass embeds the earlier pictures in the new precision.
    while provenance.get("precision") != embedder.precision:
        provenance["precision"] = embedder.precision
        _embed_uncached_pictures(embedder, paths_by_hash, cache_directory)
    write_text_atomically(backbone_directory / "source.json", json.dumps(provenance))
    return provenance


def _embed_uncached_pictures(embedder: "Embedder", paths_by_hash: dict[str, Path], cache_directory: Path) -> None:
    """Save each missing embedding in `cache_directory`, under the precision that computed it."""
    uncached_paths_by_hash = {
        content_hash: path
        for content_hash, path in paths_by_hash.items()
        if _load_cached_arrays(cache_directory / _get_embedding_file(content_hash, embedder.precision)) is None
    }
    batches = embedder.embed(list(uncached_paths_by_hash.values()))
    for content_hash, features in zip(uncached_paths_by_hash, chain.from_iterable(batches), strict=True):
        _save_arrays(cache_directory / _get_embedding_file(content_hash, embedder.precision), {"features": features})


def _load_network(backbone: BackboneSettings, weights_path: Path | None) -> tuple[Any, str | None]:
    """Return the network and its hub repository, which is None for a local `weights_path`."""
    import timm

    from geoassets.pictures.network import create_network, get_hub_repository

    try:
        repository = get_hub_repository(backbone.name)
    except RuntimeError:
        hint = format_suggestions(backbone.name, timm.list_pretrained())
        raise UserError(f"city.toml: timm has no backbone {backbone.name!r}.{hint}") from None
    if backbone.layer == "fc6" and not backbone.name.startswith("vgg"):
        raise UserError('city.toml: backbone.layer is "fc6", which only VGG has. Set layer = "last" under [backbone].')
    repository = None if weights_path else repository
    print_download_notice(repository)
    try:
        return create_network(backbone.name, weights_path), repository
    except MemoryError:
        raise
    except Exception as error:  # The hub, its HTTP client and the file formats raise unrelated exception types.
        file_problem = describe_file_error(error)
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
        if weights_path:
            content_problem = f"{weights_path.name} does not contain the weights of {backbone.name} ({cause})."
            raise UserError(file_problem or content_problem) from None
        if file_problem:
            raise _WeightsUnavailableError(f"No picture results without the backbone. {file_problem}") from None
        raise _WeightsUnavailableError(
            f"No picture results, because the weights of {backbone.name} could not be downloaded ({cause}). "
            "The next refresh retries. To use a local file, set weights under [backbone] in city.toml."
        ) from None
