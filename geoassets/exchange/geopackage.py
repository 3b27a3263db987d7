"""Export a city as one GeoPackage. Like the HTML report, it has no statistic based on fewer than three people."""

from pathlib import Path

import geopandas
import numpy as np
import polars as pl
import shapely

from geoassets.charts.flow_statistics import FlowStatistics
from geoassets.charts.visit_statistics import VisitStatistics
from geoassets.common.antimeridian import cut_at_antimeridian
from geoassets.common.control_characters import sanitise_cells
from geoassets.common.credit import OSM_CREDIT, get_place_credit, merge_credits
from geoassets.common.output import CityTables
from geoassets.privacy.places import IS_WITHHELD
from geoassets.streets.travel import TravelModel

_PLACE_COLUMNS = "poi_id", "name", "category", "kind", "opening_hours", "is_new", "people", "visitors", "residents"
_ROUTE_SCHEMA = pl.Schema({"poi_ids": pl.List(pl.String), "people": pl.Int64(), "km": pl.Float64()})


def write_geopackage(city: CityTables, file: Path) -> None:
    """Write the places, outlines, flows and routes to `file`, including empty layers so that map styles find them."""
    visit_statistics = VisitStatistics(city.scan_table)
    street_arrays = city.read_output("streets").arrays
    flow_statistics = FlowStatistics(visit_statistics)
    new_pois = city.read_table("new_pois").remove(IS_WITHHELD).with_columns(is_new=True)
    places = pl.concat([visit_statistics.places.with_columns(is_new=False), new_pois], how="diagonal").drop_nulls("lat")
    outlined_places = places.drop_nulls("outline")
    endpoints_by_side = {
        side: places.select(pl.col("poi_id").alias("id"), "name", "lon", "lat").select(pl.all().name.prefix(f"{side}_"))
        for side in ("from", "to")
    }
    flows = (
        flow_statistics.get_top_flows()
        .join(endpoints_by_side["from"], on="from_id", maintain_order="left")
        .join(endpoints_by_side["to"], on="to_id", maintain_order="left")
    )
    routes = flow_statistics.build_routes(TravelModel(city.read_table("travel_times"), street_arrays))
    id_to_name = pl.element().replace_strict(places["poi_id"], places["name"], return_dtype=pl.String)
    layers = {
        "places": ("Point", places.select(_PLACE_COLUMNS), shapely.points(places.select("lon", "lat").to_numpy())),
        "outlines": (
            "MultiPolygon",
            outlined_places.select(_PLACE_COLUMNS),
            shapely.from_wkt(outlined_places["outline"].to_numpy()),
        ),
        "flows": (
            "LineString",
            flows.select(
                "from_name",
                "to_name",
                "people",
                from_poi_id="from_id",
                to_poi_id="to_id",
                basis=pl.lit(flow_statistics.flow_basis),
            ),
            shapely.linestrings(flows.select("from_lon", "from_lat", "to_lon", "to_lat").to_numpy().reshape(-1, 2, 2)),
        ),
        "routes": (
            "LineString",
            pl.DataFrame(routes, _ROUTE_SCHEMA).with_columns(
                pl.col("poi_ids").list.join(","),
                stops=pl.col("poi_ids").list.eval(id_to_name).list.join(" → "),
                is_suggestion=pl.col("people").is_null(),
            ),
            [shapely.LineString(np.concatenate([leg["points"] for leg in route["ways"]])) for route in routes],
        ),
    }
    credit = merge_credits([get_place_credit(places), OSM_CREDIT if street_arrays else None])
    for layer, (geometry_type, table, geometries) in layers.items():
        cut_geometries = list(cut_at_antimeridian(geometries))
        has_cut_line = any(isinstance(geometry, shapely.MultiLineString) for geometry in cut_geometries)
        layer_type = "MultiLineString" if has_cut_line else geometry_type
        attributes = sanitise_cells(table).to_pandas().convert_dtypes()
        frame = geopandas.GeoDataFrame(attributes, geometry=cut_geometries, crs=4326)
        frame.to_file(
            file,
            layer=layer,
            driver="GPKG",
            geometry_type=layer_type,
            promote_to_multi=layer_type.startswith("Multi"),
            layer_metadata={"DESCRIPTION": credit} if credit else None,
        )
