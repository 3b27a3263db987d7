import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoassets.common.geo import compute_distance_km, compute_pairwise_km
from geoassets.config.mining import DiscoverySettings
from geoassets.demo.town import Town
from geoassets.mining.discovery.clusters import cluster_photos
from geoassets.mining.discovery.lattice import ROW_STRIDE, snap_to_cells
from geoassets.mining.discovery.p_dbscan import run_p_dbscan
from geoassets.mining.discovery.place_ids import assign_place_numbers
from geoassets.mining.discovery.registry import PlaceIdRegistry
from geoassets_tests.osm import metres_to_lon_lat

CENTRES = st.sampled_from([(51.05, 13.74), (-16.8, 180.0), (78.2, 15.6), (0.0, 0.0)])


def generate_coordinates(rng, centre, point_count):
    offsets = rng.normal(0, 0.0012, (4, 2))[rng.integers(4, size=point_count)] + rng.normal(0, 0.0004, (point_count, 2))
    return centre[0] + offsets[:, 0], (centre[1] + offsets[:, 1] / np.cos(np.radians(centre[0])) + 180) % 360 - 180


def cluster_by_brute_force(cell_keys, user_ids, photo_ids, min_users, omega):
    """Return P-DBSCAN labels, -1 for noise. A neighbour expands a cluster if it has `omega` times the user count."""
    rows, columns = np.divmod(cell_keys, ROW_STRIDE)
    is_near = (rows[:, None] - rows) ** 2 + (columns[:, None] - columns) ** 2 <= 20**2
    user_counts = [len(set(user_ids[near])) for near in is_near]
    priority_order, label_by_photo = (
        sorted(range(len(photo_ids)), key=lambda photo: (-user_counts[photo], photo_ids[photo])),
        {},
    )
    for seed_photo in priority_order:
        if seed_photo not in label_by_photo and user_counts[seed_photo] >= min_users:
            label_by_photo[seed_photo], queue = len(set(label_by_photo.values())), [seed_photo]
            while queue:
                photo = min(queue, key=priority_order.index)
                queue.remove(photo)
                for neighbour in set(np.flatnonzero(is_near[photo])) - set(label_by_photo):
                    label_by_photo[neighbour] = label_by_photo[seed_photo]
                    if user_counts[neighbour] >= max(min_users, omega * user_counts[photo]):
                        queue.append(neighbour)
    return [label_by_photo.get(photo, -1) for photo in range(len(photo_ids))]


@given(st.integers(0, 10**6), CENTRES, st.integers(1, 120), st.integers(1, 12), st.sampled_from([0, 0.5, 0.9]))
def test_p_dbscan_matches_brute_force_in_any_row_order(seed, centre, photo_count, min_users, omega):
    rng = np.random.default_rng(seed)
    (lat, lon), users = generate_coordinates(rng, centre, photo_count), rng.integers(25, size=photo_count)
    ids, order = pl.Series([f"p{index}" for index in range(photo_count)]), rng.permutation(photo_count)
    expected = np.array(cluster_by_brute_force(snap_to_cells(lat, lon, 5), users, ids, min_users, omega))
    assert (
        run_p_dbscan(lat[order], lon[order], users[order], ids.gather(order), 100, min_users, omega) == expected[order]
    ).all()


@given(st.integers(0, 10**6), CENTRES)
def test_lattice_preserves_great_circle_distances(seed, centre):
    lat, lon = generate_coordinates(np.random.default_rng(seed), centre, 30)
    rows, columns = np.divmod(snap_to_cells(lat, lon, 5), ROW_STRIDE)
    lattice_metres = 5 * np.hypot(rows[:, None] - rows, columns[:, None] - columns)
    assert np.abs(lattice_metres - 1000 * compute_pairwise_km(lat, lon)).max() < 5 * 2**0.5 + 0.1


@pytest.mark.parametrize("user_count", [40, 600])
def test_default_clustering_recovers_synthetic_pois_in_any_row_order(user_count):
    town = Town(3, 9, user_count, centre=(-16.8, 179.999))
    photos = town.photos.with_columns(pl.col("tags").str.split(","), lon=(pl.col("lon") + 180) % 360 - 180)
    cluster_labels = cluster_photos(photos.lazy(), DiscoverySettings())
    assert (cluster_photos(photos.reverse().lazy(), DiscoverySettings())[::-1] == cluster_labels).all()
    distances_km = compute_distance_km(
        *(photos[axis].to_numpy()[:, None] for axis in ("lat", "lon")), town.places["lat"], town.places["lon"]
    )
    is_matched = (distances_km.min(axis=1) < 0.05) & (cluster_labels >= 0)
    assert (
        len(set(zip(distances_km.argmin(axis=1)[is_matched], cluster_labels[is_matched], strict=True)))
        == cluster_labels.max() + 1
        == 9
    )


def test_ids_are_inherited_by_photo_overlap_and_never_reused(tmp_path):
    def assign_ids(**photo_ids_by_cluster):
        photos = [
            (photo, label) for label, photo_ids in enumerate(photo_ids_by_cluster.values()) for photo in photo_ids
        ]
        ids, labels = zip(*photos, strict=True)
        frame = pl.DataFrame({"photo_id": ids, "user_id": "ann", "lat": 1.0, "lon": 2.0})
        return assign_place_numbers(frame, np.array(labels), PlaceIdRegistry(tmp_path, "places")).tolist()

    assert assign_ids(a="abc", b="de", c="fg") == [1, 2, 3]
    assert assign_ids(b="dex", a="abcfg") == [2, 1], "a merged cluster inherits the id with the most shared photos"
    assert assign_ids(a="abc", c="fg", new="yz") == [1, 4, 5]
    assert assign_ids(b="de", a="abc") == [2, 1], "a reappearing cluster regains its id"


def make_photos(points, user_ids):
    lon, lat = metres_to_lon_lat(*points).T
    tags = pl.lit([], pl.List(pl.String))
    return pl.LazyFrame({"user_id": user_ids.astype(str), "lat": lat, "lon": lon}).with_columns(tags=tags)


@pytest.mark.parametrize("sights", [[(0, 0)], [(0, 0), (200, 0)], [(0, 0), (200, 0), (0, 200), (200, 200)]])
@pytest.mark.parametrize(
    ("spread_metres", "sight_photos_per_user", "noise_photos_per_user"), [(30, 2, 20), (50, 1, 5), (60, 20, 0)]
)
def test_adjacent_sights_stay_separate_at_high_density(
    sights, spread_metres, sight_photos_per_user, noise_photos_per_user
):
    rng, sights = np.random.default_rng(1), np.array(sights)
    centres = np.repeat(sights, 1000 * sight_photos_per_user, axis=0)
    points = np.concatenate(
        [rng.normal(centres, spread_metres), rng.uniform(-100, sights.max(0) + 100, (1000 * noise_photos_per_user, 2))]
    )
    cluster_labels = cluster_photos(make_photos(points, np.arange(len(points)) % 1000), DiscoverySettings())
    sight_labels = {np.median(cluster_labels[np.hypot(*(points - sight).T) < 25]) for sight in sights}
    assert sight_labels == set(range(len(sights))) == set(cluster_labels) - {-1}


def test_duplicate_coordinates_form_cluster_only_in_venue_data():
    sight_points, duplicate_points = np.random.default_rng(0).normal(0, 20, (60, 2)), np.tile((900, 0), (100, 1))
    cluster_labels = cluster_photos(
        make_photos([*sight_points, *duplicate_points], np.arange(160)), DiscoverySettings()
    )
    assert (np.median(cluster_labels[:60]), set(cluster_labels[60:])) == (0, {-1})
    assert set(
        cluster_photos(make_photos([*duplicate_points, *-duplicate_points], np.arange(200)), DiscoverySettings())
    ) == {
        0,
        1,
    }
