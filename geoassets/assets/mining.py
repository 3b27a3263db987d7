"""Steps that mine places, visits and trajectories."""

import polars as pl

from geoassets.assets.pois import PoiIds, PoiVisibility
from geoassets.common.output import StepOutput
from geoassets.common.workspace import Workspace
from geoassets.config.city import CityNameSettings, RegionSettings, TimezoneSettings
from geoassets.config.mining import DiscoverySettings, MatchingSettings, TrajectorySettings, VisitMergingSettings
from geoassets.pipeline.step import step
from geoassets.schemas.cities import Cities
from geoassets.schemas.mining import PhotoMonths, PhotoPois, Pois, Trajectories, TrajectoryStops, UnlistedPlaces, Visits

NEEDS_TIMES_OF_DAY = "times of day in the photos or visits"


@step(
    PhotoPois, required_input="photos near places", checks={"photos_match": "At least 5% of the photos are at a place."}
)
def photo_pois(
    city: Workspace,
    photos: pl.LazyFrame,
    listed_pois: pl.DataFrame,
    check_ins: pl.DataFrame,
    sights: pl.DataFrame,
    place_edits: pl.DataFrame,
    matching: MatchingSettings,
    discovery: DiscoverySettings,
) -> StepOutput:
    """Return the assignment of photos to listed or discovered places."""
    from geoassets.mining.checks import check_match_rate
    from geoassets.mining.places import apply_photo_merges, assign_photos_to_places

    assignments = assign_photos_to_places(
        photos, listed_pois, check_ins, sights, matching, discovery, city.history_directory
    )
    table = apply_photo_merges(assignments, listed_pois, check_ins, place_edits)
    return StepOutput(table, warnings={"photos_match": check_match_rate(photos, table, listed_pois)})


@step(
    Pois, required_input="a pois file, or more users' photos", checks={"no_outlier": "No place lies far from the rest."}
)
def pois(
    listed_pois: pl.DataFrame,
    check_ins: pl.DataFrame,
    photos: pl.LazyFrame,
    photo_pois: pl.LazyFrame,
    sights: pl.DataFrame,
    place_edits: pl.DataFrame,
) -> StepOutput:
    """Return all places except `new_pois`, with `place_edits` applied and the reason for withholding each, if any."""
    from geoassets.mining.checks import check_outlying_places
    from geoassets.mining.edits import apply_edits, apply_merges
    from geoassets.mining.places import collect_pois, pair_users_with_places
    from geoassets.privacy.places import add_withheld_reasons

    table = collect_pois(listed_pois, check_ins, photos, photo_pois, sights)
    table = apply_edits(apply_merges(table, place_edits), place_edits)
    table = add_withheld_reasons(table, pair_users_with_places(table, check_ins, photos, photo_pois))
    return StepOutput(table, warnings={"no_outlier": check_outlying_places(table)})


@step(UnlistedPlaces, required_input="a pois file, and photos away from its places")
def unlisted_places(
    city: Workspace,
    photos: pl.LazyFrame,
    listed_pois: pl.DataFrame,
    photo_pois: pl.LazyFrame,
    sights: pl.DataFrame,
    discovery: DiscoverySettings,
) -> pl.DataFrame:
    """Return the places discovered among photos that match no listed place."""
    from geoassets.mining.places import find_unlisted_places

    return find_unlisted_places(photos, listed_pois, photo_pois, sights, discovery, city.history_directory)


@step(Cities)
def cities(
    city: Workspace, pois: PoiVisibility, name: CityNameSettings, zone: TimezoneSettings, region: RegionSettings
) -> pl.DataFrame:
    """Return the city's one-row description."""
    from geoassets.mining.places import build_city_row

    return build_city_row(name.text or city.input_directory.name, pois, zone.name, region.code)


@step(
    Visits,
    required_input="check-ins, or photos near places",
    checks={"daytime": "Most visits are by day.", "many_users": "No user took most of the photos."},
)
def visits(
    photos: pl.LazyFrame,
    photo_pois: pl.LazyFrame,
    check_ins: pl.DataFrame,
    pois: PoiIds,
    settings: VisitMergingSettings,
) -> StepOutput:
    """Return the visits formed by merging each user's consecutive photos and check-ins at a place."""
    from geoassets.mining.checks import check_dominant_user, check_night_visits
    from geoassets.mining.edits import remap_merged_ids
    from geoassets.mining.observations import Observations
    from geoassets.mining.visits import merge_into_visits

    table = merge_into_visits(
        Observations.from_tables(photos, photo_pois, remap_merged_ids(check_ins, pois)), settings.gap_hours
    )
    return StepOutput(
        table, warnings={"daytime": check_night_visits(table), "many_users": check_dominant_user(photos, check_ins)}
    )


@step(PhotoMonths, required_input="dated photos")
def photo_months(photos: pl.LazyFrame) -> pl.DataFrame:
    """Return the months in which each user took photos."""
    from geoassets.mining.residents import select_user_months

    return select_user_months(photos, "taken_at").sort("user_id", "month").collect()


@step(TrajectoryStops, required_input=NEEDS_TIMES_OF_DAY)
def trajectory_stops(
    photos: pl.LazyFrame, photo_pois: pl.LazyFrame, check_ins: pl.DataFrame, pois: PoiIds, settings: TrajectorySettings
) -> pl.DataFrame:
    """Return the ordered stops of each trajectory."""
    from geoassets.mining.edits import remap_merged_ids
    from geoassets.mining.observations import Observations
    from geoassets.mining.trajectories import mine_trajectory_stops

    return mine_trajectory_stops(
        Observations.from_tables(photos, photo_pois, remap_merged_ids(check_ins, pois)), settings.gap_hours
    )


@step(Trajectories, required_input=NEEDS_TIMES_OF_DAY)
def trajectories(trajectory_stops: pl.DataFrame) -> pl.DataFrame:
    """Return one summary row per trajectory."""
    from geoassets.mining.trajectories import summarise_trajectories

    return summarise_trajectories(trajectory_stops)
