import copy
import io
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import ExifTags, Image
from skimage import data as samples

import geoassets
from geoassets.common import versions
from geoassets.demo.drawings import draw_place
from geoassets.pictures import download, network, selection
from geoassets.pictures import weights as weights_cache
from geoassets.pictures.decoding import load_rgb_image
from geoassets_tests.helpers import (
    add_small_city,
    append_text,
    build_assets,
    require_dependency,
    run_cli,
    run_query,
    run_refresh,
)

BACKBONE_SETTING = 'backbone = "resnet18.a1_in1k"\n'
TRAINED_ASSETS = {
    "visits",
    "user_similarities",
    "poi_similarities",
    "wmf_factors",
    "cnnmf_factors",
    "cnn_models",
    "recommender_models",
}


def write_picture(directory, relative_path, kind="castle"):
    (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
    draw_place(kind, relative_path).save(directory / relative_path)


def add_city_with_pictures(data_directory, name="town", settings=BACKBONE_SETTING):
    directory = add_small_city(data_directory, name, user_count=60)
    (directory / "city.toml").write_text(settings)
    for poi_id, kind in pl.read_csv(directory / "pois.csv").select("poi_id", "category").iter_rows():
        write_picture(directory, f"pictures/{poi_id}/a.jpg", kind)
    return directory


@pytest.fixture
def embedded_paths(monkeypatch):
    """The paths passed to `Embedder.embed`."""
    recorded_paths, embed = [], network.Embedder.embed
    monkeypatch.setattr(
        network.Embedder, "embed", lambda self, paths: recorded_paths.extend(paths) or embed(self, paths)
    )
    return recorded_paths


@pytest.fixture
def pretrained_network():
    """A new network per test, because embedding converts it to bfloat16 on CPUs that support it."""
    try:
        return network.create_network("resnet18.a1_in1k")
    except Exception as error:
        require_dependency(False, f"weights from the Hugging Face hub ({error})")


def test_load_rgb_image_handles_rotation_greyscale_and_transparency(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (60, 20)).save(tmp_path / "turned.jpg", exif=exif)
    Image.new("RGBA", (9, 9), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.fromarray(np.full((9, 9), 100 << 8, np.uint16)).save(tmp_path / "deep.png")
    assert load_rgb_image(tmp_path / "turned.jpg", 60).size == (20, 60)
    assert load_rgb_image(tmp_path / "clear.png", 9).getpixel((0, 0)) == (255, 255, 255)
    assert load_rgb_image(tmp_path / "deep.png", 9).getpixel((0, 0)) == (100, 100, 100)


def test_selection_balances_users_and_reports_rejections(tmp_path):
    directory = tmp_path / "city"
    user_ids = ["ann", "ann", "ann", "bo", "cy"]
    for index in range(5):
        write_picture(directory, f"shots/{index}.jpg")
    write_picture(directory, "pictures/nowhere/a.jpg")
    write_picture(tmp_path, "x/secret.jpg")
    (directory / "pictures/zoo").mkdir()
    (directory / "pictures/zoo/broken.jpg").write_text("oops")
    Image.fromarray(samples.astronaut()).crop((130, 30, 320, 230)).save(directory / "pictures/zoo/me.jpg")
    rows = ["eve,1,2,../x/secret.jpg", *(f"{user},1,2,shots/{index}.jpg" for index, user in enumerate(user_ids))]
    (directory / "photos.csv").write_text("\n".join(["user,lat,lon,picture", *rows]))
    (directory / "pois.csv").write_text("name,lat,lon\nzoo,1,2\n../../x,5,5\n")
    (directory / "city.toml").write_text("[pictures]\nmax_per_place = 3")
    city = build_assets(directory, "rejected_rows")
    assert city.pictures["user_id"].to_list() == ["ann", "bo", "cy"]
    reasons = {file: reason[:14] for file, reason in city.rejected_rows.select("file", "reason").iter_rows()}
    assert reasons == {
        "../x/secret.jpg": "no such pictur",
        "pictures/zoo/broken.jpg": "file is empty ",
        "pictures/zoo/me.jpg": "selfie: a face",
        "pictures/nowhere/a.jpg": "its folder is ",
    }


def test_features_match_reference_implementation(shared, pretrained_network):
    import torch
    from torchvision import transforms

    paths = sorted((shared / "formats/exif").glob("*.jpg"))[:9]
    reference_transform = transforms.Compose(
        [
            transforms.Resize((224, 224)),
            transforms.ToTensor(),
            transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    with torch.no_grad():
        expected = pretrained_network(
            torch.stack([reference_transform(Image.open(path).convert("RGB")) for path in paths])
        )
    actual = torch.from_numpy(np.concatenate(list(network.Embedder(pretrained_network).embed(paths))))
    assert torch.cosine_similarity(actual, expected).min() > 0.99


def test_new_poi_needs_no_training_until_it_moves_to_pois(tmp_path, pretrained_network, embedded_paths):
    directory = add_city_with_pictures(tmp_path)
    add_city_with_pictures(tmp_path, "twin")
    run_refresh(tmp_path)
    assert len(embedded_paths) == 8, "the second city's identical pictures must be cache hits"

    embedded_paths.clear()
    new_poi_row = "new,Rose Garden,garden,54.2,-4.6\n"
    (directory / "new_pois.csv").write_text("poi_id,name,category,lat,lon\n" + new_poi_row)
    write_picture(directory, "pictures/new/a.jpg", "garden")
    computed_by_city = run_refresh(tmp_path)
    assert embedded_paths == [directory / "pictures/new/a.jpg"]
    assert computed_by_city["twin"] == set()
    assert not computed_by_city["town"] & (
        TRAINED_ASSETS | {"picture_features", "recommendation_metrics", "itinerary_models"}
    )
    assert run_query(tmp_path, "SELECT estimated_from FROM new_poi_factors") == [
        (["pictures", "position", "category"],)
    ]
    assert run_query(tmp_path, "SELECT DISTINCT poi_id FROM recommendations WHERE is_new") == [("new",)]
    assert run_query(tmp_path, "SELECT count(*) FROM audience('town', 'rose garden')") == [(60,)]

    append_text(directory / "pois.csv", new_poi_row)
    append_text(directory / "visits.csv", "1,new,1700000000\n2,new,1700000000\n")
    (directory / "new_pois.csv").write_text("poi_id,name,category,lat,lon\n")
    assert run_refresh(tmp_path)["town"] >= TRAINED_ASSETS
    assert len(embedded_paths) == 1
    assert run_query(tmp_path, "SELECT DISTINCT is_new FROM recommendations WHERE poi_id = 'new'") == [(False,)]
    assert run_query(tmp_path, "SELECT count(*) FROM cnnmf_factors WHERE id = 'new'") == [(1,)]


def test_missing_weights_publish_city_and_retry_on_next_refresh(tmp_path, pretrained_network, monkeypatch):
    def raise_offline_error(*_):
        raise OSError("offline")

    add_city_with_pictures(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(network, "create_network", raise_offline_error)
        result = run_cli("refresh", "--data", tmp_path)
    assert result.code == 0
    assert "could not be downloaded (OSError: offline)" in result.err
    assert geoassets.open(tmp_path).city("town").table("recommendations").height
    assert run_query(tmp_path, "FROM cnn_models") == []
    assert "picture_features" in run_refresh(tmp_path)["town"]
    assert run_query(tmp_path, "SELECT backbone, pictures FROM cnn_models") == [("resnet18.a1_in1k", 8)]


def test_caches_are_invalidated_repaired_and_pruned(tmp_path, pretrained_network, embedded_paths, monkeypatch):
    monkeypatch.setattr(weights_cache.constants, "HF_HUB_CACHE", tmp_path / "hub")
    monkeypatch.setattr(network, "create_network", lambda *_: copy.deepcopy(current_network))
    (revision_path := weights_cache.get_revision_path("timm/resnet18.a1_in1k")).parent.mkdir(parents=True)
    revision_path.write_text("first")
    current_network, directory, cache_directory = (
        pretrained_network,
        add_city_with_pictures(tmp_path),
        tmp_path / ".geoassets/cache",
    )
    run_refresh(tmp_path)
    features_before = run_query(tmp_path, "SELECT weights_hash, features FROM picture_features")

    current_network = copy.deepcopy(pretrained_network)
    current_network.conv1.weight.data *= -1
    revision_path.write_text("second")
    assert "picture_features" in run_refresh(tmp_path)["town"]
    features_after = run_query(tmp_path, "SELECT weights_hash, features FROM picture_features")
    assert len(embedded_paths) == 16
    assert all(old[0] != new[0] and old[1] != new[1] for old, new in zip(features_before, features_after, strict=True))

    digest_overrides = {"geoassets.pictures.decoding": "edited"}
    monkeypatch.setattr(
        versions,
        "_hash_module",
        lambda name, get_digest=versions._hash_module: digest_overrides.get(name) or get_digest(name),
    )
    monkeypatch.setattr(selection, "_get_detector_version", selection._get_detector_version.__wrapped__)
    stores_directory = tmp_path / ".geoassets/cities"
    shutil.rmtree(stores_directory)
    run_refresh(tmp_path)
    assert (len(embedded_paths), len([*cache_directory.glob("faces/*/*.json")])) == (24, 16)

    for path in [*cache_directory.glob("faces/*/*"), *cache_directory.glob("features/*/*/*")]:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 4])
    shutil.rmtree(stores_directory)
    run_refresh(tmp_path)
    assert run_query(tmp_path, "SELECT weights_hash, features FROM picture_features") == features_after

    [(picture_path, content_hash)] = run_query(tmp_path, "SELECT file, content_hash FROM pictures LIMIT 1")
    (directory / picture_path).unlink()
    assert [*cache_directory.rglob(f"{content_hash}*")]
    run_refresh(tmp_path)
    assert not [*cache_directory.rglob(f"{content_hash}*")]


def test_downloads_are_capped_resumable_and_count_failures(tmp_path, server, monkeypatch):
    def handle_request(path, _):
        draw_place("quay", path).save(jpeg_buffer := io.BytesIO(), "JPEG")
        return {"/dead": (404, ""), "/page": (200, "<html>"), "/huge": (200, bytes(200_000))}.get(
            path, (200, jpeg_buffer.getvalue())
        )

    server.get_response = handle_request
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 100_000)
    (directory := tmp_path / "cities/town").mkdir(parents=True)
    urls = [
        f"file://{directory}/pois.csv",
        *(f"{server.url}/{name}" for name in ("dead", "page", "huge", "a", "b", "c")),
    ]
    (directory / "photos.csv").write_text(
        "user,lat,lon,url\n" + "".join(f"u{row},1,2,{url}\n" for row, url in enumerate(urls))
    )
    (directory / "pois.csv").write_text("name,lat,lon\nzoo,1,2\n")
    (directory / "city.toml").write_text("[pictures]\nmax_per_place = 2")
    run_refresh(tmp_path)
    assert (
        "2 downloaded, 1 not http or https, 1 dead, 1 no picture, 1 too large"
        in run_cli("pictures", "town", "--data", tmp_path).out
    )
    assert "2 already there" in run_cli("pictures", "town", "--data", tmp_path).out
    assert [path for path, _ in server.requests if len(path) == 2] == ["/a", "/b"]
    assert build_assets(shutil.copytree(directory, tmp_path / "copy"), "pictures").pictures["user_id"].to_list() == [
        "u4",
        "u5",
    ]
