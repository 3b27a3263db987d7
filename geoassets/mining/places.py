"""Build a city's places, and assign photos to them."""

from pathlib import Path

import numpy as np
import polars as pl

from geoassets.common.encoding import gather_ids
from geoassets.common.errors import UserError
from geoassets.common.geo import LocalProjection
from geoassets.config.mining import DiscoverySettings, MatchingSettings
from geoassets.mining.discovery.registry import DISCOVERED_REGISTRY_KIND, UNLISTED_REGISTRY_KIND, PlaceIdRegistry
from geoassets.mining.edits import remap_merged_ids, resolve_merges
from geoassets.privacy.places import locate_public_centre
from geoassets.schemas.cities import Cities
from geoassets.schemas.mining import PhotoPois, Pois, UnlistedPlaces

MAX_PLACES = 1_000_000


def assign_photos_to_places(
    photos: pl.LazyFrame,
    listed_pois: pl.DataFrame,
    check_ins: pl.DataFrame,
    sights: pl.DataFrame,
    matching_settings: MatchingSettings,
    discovery_settings: DiscoverySettings,
    history_directory: Path,
) -> pl.DataFrame:
    """Return `photo_id`, `poi_id` and `photo_index` for each photo that is at a place.

    Photos are matched to `listed_pois` if there are any, and otherwise clustered. The place id registries in
    `history_directory` are updated.
    """
    for registry_kind in (DISCOVERED_REGISTRY_KIND, UNLISTED_REGISTRY_KIND):
        PlaceIdRegistry(history_directory, registry_kind).prune_photos(photos)
    lat, lon = (column.to_numpy() for column in photos.select("lat", "lon").collect())
    if not len(lat):
        return PhotoPois.create_empty_frame()
    if listed_pois.height:
        from geoassets.mining.matching import match_photos

        poi_ids = gather_ids(listed_pois["poi_id"], match_photos(lat, lon, listed_pois, matching_settings.radius_m))
    else:
        from geoassets.mining.discovery.clusters import assign_stable_ids, cluster_photos

        clusters = cluster_photos(photos, discovery_settings, sights)
        # Unprefixed numbers could collide with the place ids of check-ins.
        poi_ids = assign_stable_ids(
            photos,
            clusters,
            PlaceIdRegistry(history_directory, DISCOVERED_REGISTRY_KIND),
            "place-" if check_ins.height else "",
        )
    assignments = photos.select("photo_id").collect().with_columns(poi_id=poi_ids)
    return assignments.with_columns(photo_index=pl.int_range(pl.len(), dtype=pl.Int32)).drop_nulls("poi_id")


def apply_photo_merges(
    assignments: pl.DataFrame, listed_pois: pl.DataFrame, check_ins: pl.DataFrame, edits: pl.DataFrame
) -> pl.DataFrame:
    """Return the `photo_pois` table: `assignments` with the merges in `edits` applied."""
    merges = resolve_merges(
        edits, pl.concat(table["poi_id"] for table in (assignments, listed_pois, check_ins)).unique()
    )
    poi_id = pl.col("poi_id")
    return assignments.with_columns(
        poi_id.replace(merges), unmerged_poi_id=pl.when(poi_id.is_in(list(merges))).then(poi_id)
    )


def collect_pois(
    listed_pois: pl.DataFrame,
    check_ins: pl.DataFrame,
    photos: pl.LazyFrame,
    photo_pois: pl.LazyFrame,
    sights: pl.DataFrame,
) -> pl.DataFrame:
    """Return the places before edits: `listed_pois` if there are any, else the discovered and checked-in places."""
    photo_count = photos.select(pl.len()).collect().item()
    if not photo_count and check_ins.is_empty() and listed_pois.is_empty():
        raise UserError(
            "The city directory has no photos or visits file, or all its users are excluded. Add one, such as "
            "photos.csv or visits.csv; or, to erase the city, remove its directory and refresh."
        )
    check_in_places = check_ins.group_by("poi_id", maintain_order=True).agg(
        pl.col("place_name", "category", "lat", "lon").drop_nulls().first()
    )
    if listed_pois.height:
        categories = check_in_places.select("poi_id", given="category")
        is_usable = pl.col("lat").is_not_null() | pl.col("poi_id").is_in(check_in_places["poi_id"].implode())
        parts = [
            listed_pois.filter(is_usable)
            .join(categories, on="poi_id", how="left", maintain_order="left")
            .with_columns(category=pl.coalesce("category", "given"), source=pl.lit("listed"))
        ]
    else:
        from geoassets.mining.discovery.description import build_discovered_places

        assignments = photo_pois.select("photo_index", pl.coalesce("unmerged_poi_id", "poi_id")).collect()
        poi_ids = pl.repeat(None, photo_count, dtype=pl.String, eager=True).scatter(*assignments)
        parts = [
            build_discovered_places(photos, poi_ids, sights).with_columns(source=pl.lit("discovered")),
            check_in_places.with_columns(
                name=pl.coalesce("place_name", "poi_id"),
                tags=pl.lit([], pl.List(pl.String)),
                source=pl.when(pl.col("place_name").is_null()).then(pl.lit("check_ins")).otherwise(pl.lit("venues")),
            ),
        ]
    empty_pois = Pois.create_empty_frame().drop("merged_ids", "withheld_reason")
    pois = pl.concat([empty_pois, *parts], how="diagonal_relaxed").select(empty_pois.columns)
    if pois.height > MAX_PLACES:
        raise UserError(
            f"The city has {pois.height:,} places, over the limit of {MAX_PLACES:,}. List those that matter in a pois "
            "file, raise min_users under [discovery], or split the city."
        )
    pois = pois.unique("poi_id", keep="first", maintain_order=True)
    return _complete_from_map(pois, sights) if sights.height and pois["lat"].count() else pois


def _complete_from_map(pois: pl.DataFrame, sights: pl.DataFrame) -> pl.DataFrame:
    """Return `pois` with missing categories and opening hours filled in from nearby `sights` of the same name."""
    from geoassets.mining.discovery.sight_matching import SightIndex

    supplied_pois = (
        pois.filter(pl.col("source") != "discovered", pl.col("name").str.contains(r"\p{L}"))
        .drop_nulls("lat")
        .select("poi_id", "name", "lat", "lon")
    )
    if supplied_pois.is_empty():
        return pois
    sight_index = SightIndex(
        sights, LocalProjection.from_positions(supplied_pois["lat"].to_numpy(), supplied_pois["lon"].to_numpy())
    )
    matches = [
        (poi_id, sight["osm_id"], sight["kind"], sight["opening_hours"])
        for poi_id, *name_and_position in supplied_pois.iter_rows()
        if (sight := sight_index.match_listed_place(*name_and_position))
    ]
    map_values = pl.DataFrame(matches, pois.select("poi_id", "osm_id", "kind", "opening_hours").schema, orient="row")
    return pois.update(map_values, on="poi_id").with_columns(
        opening_hours=pl.coalesce(pois["opening_hours"], "opening_hours"), category=pl.coalesce("category", "kind")
    )


def pair_users_with_places(
    pois: pl.DataFrame, check_ins: pl.DataFrame, photos: pl.LazyFrame, photo_pois: pl.LazyFrame
) -> pl.LazyFrame:
    """Return the `poi_id` and `user_id` of each check-in and matched photo, with merges applied."""
    matched_photos = photo_pois.select("poi_id", "photo_index").collect()
    photo_user_ids = photos.select("user_id").collect().to_series().gather(matched_photos["photo_index"])
    check_in_pairs = remap_merged_ids(check_ins.select("poi_id", "user_id"), pois)
    return pl.concat([check_in_pairs, matched_photos.select("poi_id", photo_user_ids)]).lazy()


def find_unlisted_places(
    photos: pl.LazyFrame,
    listed_pois: pl.DataFrame,
    photo_pois: pl.LazyFrame,
    sights: pl.DataFrame,
    discovery_settings: DiscoverySettings,
    history_directory: Path,
) -> pl.DataFrame:
    """Return the `unlisted_places` table: the clusters among photos that match no listed place."""
    is_unmatched = np.ones(photos.select(pl.len()).collect().item(), dtype=bool)
    if listed_pois.height:
        is_unmatched[photo_pois.select("photo_index").collect().to_series().to_numpy()] = False
    if listed_pois.is_empty() or not is_unmatched.any():
        return UnlistedPlaces.create_empty_frame()
    from geoassets.mining.discovery.clusters import assign_stable_ids, cluster_photos
    from geoassets.mining.discovery.description import build_discovered_places

    clusters = cluster_photos(photos, discovery_settings, sights, is_unmatched)
    return build_discovered_places(
        photos,
        assign_stable_ids(photos, clusters, PlaceIdRegistry(history_directory, UNLISTED_REGISTRY_KIND), "unlisted-"),
        sights,
    )


def build_city_row(name: str, pois: pl.DataFrame, timezone: str | None, region: str | None) -> pl.DataFrame:
    """Return the city's row of the `cities` table."""
    public_centre = locate_public_centre(pois)
    return pl.DataFrame([(name, *public_centre, timezone, region)], Cities.get_polars_schema(), orient="row")
