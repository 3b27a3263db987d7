"""Convert places and trajectories to GeoDataFrames."""

from collections.abc import Callable

import geopandas
import numpy as np
import polars as pl
import shapely

from geoassets.common.antimeridian import cut_at_antimeridian
from geoassets.mining.residents import add_user_kinds
from geoassets.schemas.sources import EditedPlace


def build_places_frame(read_table: Callable[[str], pl.DataFrame]) -> geopandas.GeoDataFrame:
    """Return a point for each row of `pois` and `new_pois`, with its outline and its user and visit counts."""
    pois, new_pois = read_table("pois"), read_table("new_pois")
    user_id = pl.col("user_id")
    visits = add_user_kinds(read_table("visits").lazy(), read_table("photo_months"))
    counts_by_kind = {f"{kind}s": user_id.filter(user_kind=kind).n_unique() for kind in ("visitor", "resident")}
    poi_counts = visits.group_by("poi_id").agg(people=user_id.n_unique(), **counts_by_kind, visits=pl.len()).collect()
    places = (
        pl.concat(
            table.select(
                *EditedPlace.column_names(),
                is_new=table is new_pois,
                osm_id="osm_id" if table is pois else pl.lit(None, pl.String),
            )
            for table in (pois, new_pois)
            if table.height or table is pois
        )
        .join(poi_counts, on="poi_id", how="left", maintain_order="left")
        .with_columns(pl.col("people", *counts_by_kind, "visits").fill_null(0))
    )
    frame = geopandas.GeoDataFrame(places.drop("outline").to_pandas(), geometry=_build_points(places), crs=4326)
    frame["outline"] = geopandas.GeoSeries(
        cut_at_antimeridian(shapely.from_wkt(places["outline"].to_numpy())), crs=4326
    )
    return frame


def build_trajectories_frame(
    trajectories: pl.DataFrame, stops: pl.DataFrame, pois: pl.DataFrame
) -> geopandas.GeoDataFrame:
    """Return a line for each trajectory, or its first point if it has one stop or a stop without coordinates.

    A line that crosses the antimeridian is cut there.
    """
    located_stops = stops.join(pois.select("poi_id", "lat", "lon"), on="poi_id", maintain_order="left")
    trajectory_indices = np.cumsum(located_stops["position"].to_numpy() == 1) - 1
    geometries = _build_points(located_stops.filter(position=1))
    is_on_line = (trajectories["stop_count"].to_numpy()[trajectory_indices] > 1) & ~np.isin(
        trajectory_indices, trajectory_indices[located_stops["lat"].is_null()]
    )
    if is_on_line.any():
        shapely.linestrings(
            located_stops.select("lon", "lat").to_numpy()[is_on_line],
            indices=trajectory_indices[is_on_line],
            out=geometries,
        )
    routes = located_stops.group_by("trajectory_id", maintain_order=True).agg(poi_ids="poi_id")["poi_ids"]
    return geopandas.GeoDataFrame(
        trajectories.with_columns(routes).to_pandas(), geometry=cut_at_antimeridian(geometries), crs=4326
    )


def _build_points(table: pl.DataFrame) -> np.ndarray:
    points = shapely.points(table["lon"].to_numpy(), table["lat"].to_numpy())
    points[table["lat"].is_null().to_numpy()] = None
    return points
