"""The report's charts as static images, for the Dagster UI."""

from geoassets.charts.flow_statistics import FlowStatistics
from geoassets.charts.scores import METRIC_DESCRIPTION_BY_TASK, rank_methods
from geoassets.charts.svg import render_bar_chart, render_dot_map, render_line_chart, svg_to_markdown
from geoassets.charts.visit_statistics import TableScanner, VisitStatistics

_MAX_MAP_PLACES = 300
_MAX_MAP_FLOWS = 70
_MAX_BARS = 12


def render_city_charts(scan: TableScanner) -> dict[str, str]:
    """Return the city's charts as Markdown images, by title. `scan` returns a city's table by name."""
    visit_statistics = VisitStatistics(scan)
    charts = {}
    places, monthly_counts = visit_statistics.places, visit_statistics.monthly_user_counts
    # `is_stray` marks a place that is far from the city's other places.
    map_places = places.drop_nulls("lat").remove(is_stray=True).head(_MAX_MAP_PLACES)
    if map_places.height:
        index_by_id = {poi_id: index for index, poi_id in enumerate(map_places["poi_id"])}
        flows = FlowStatistics(visit_statistics).get_top_flows(_MAX_MAP_FLOWS)
        flow_index_pairs = [
            (index_by_id[from_id], index_by_id[to_id])
            for from_id, to_id, _ in flows.iter_rows()
            if from_id in index_by_id and to_id in index_by_id
        ]
        lat, lon, user_counts = (map_places[name].to_numpy() for name in ("lat", "lon", "people"))
        charts["places and flows"] = render_dot_map(
            lat, lon, user_counts, map_places["name"].to_list(), flow_index_pairs
        )
    if places.height:
        charts["people by place"] = render_bar_chart(
            places["name"][:_MAX_BARS].to_list(), places["people"][:_MAX_BARS].to_numpy()
        )
    if monthly_counts.height > 1:
        fractional_years = monthly_counts["month"].dt.year() + (monthly_counts["month"].dt.month() - 1) / 12
        user_counts = monthly_counts["people"].fill_null(0).to_numpy()
        # The axis labels are rounded, so subtracting just under half a year makes each show its calendar year.
        charts["people over time"] = render_line_chart(
            fractional_years.to_numpy() - 0.499, user_counts, "year", "people a month"
        )
    for task, table in rank_methods(scan).items():
        charts[METRIC_DESCRIPTION_BY_TASK[task]] = render_bar_chart(table["name"].to_list(), table["value"].to_numpy())
    return {title: svg_to_markdown(svg) for title, svg in charts.items()}
