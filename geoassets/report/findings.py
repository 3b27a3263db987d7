"""Summarise a city in a few sentences, using only unsuppressed counts and statistically significant differences."""

import calendar
from collections.abc import Iterator

import polars as pl

from geoassets.charts.flow_statistics import FlowStatistics
from geoassets.charts.visit_statistics import VisitStatistics
from geoassets.privacy.counts import count_users_per_group

_MIN_Z_SCORE = 3
"""Standard errors by which two shares must differ. With many comparisons, a z-score of 2 gives false positives."""
_MIN_PERIOD_MONTHS = 36
"""The months of data required for a finding on seasonality or on a trend."""

Finding = tuple[str, str]
"""A headline, and its supporting sentence."""


def list_findings(visit_statistics: VisitStatistics, flow_statistics: FlowStatistics) -> list[Finding]:
    """Return the findings that the data supports; none if no place is public."""
    if visit_statistics.places.is_empty():
        return []
    generators = (
        _describe_busiest_places(visit_statistics),
        _describe_user_kinds(visit_statistics),
        _describe_seasonality(visit_statistics),
        _describe_top_flow(flow_statistics),
        _describe_trend(visit_statistics),
    )
    return [finding for generator in generators for finding in generator]


def _describe_busiest_places(visit_statistics: VisitStatistics) -> Iterator[Finding]:
    (name, user_count), *next_places = visit_statistics.places.select("name", "people").head(3).rows()
    share = user_count / visit_statistics.total_user_counts["people"]
    text = f"{user_count:,} went there, or {share:.0%} of everyone."
    if next_places:
        names = " and ".join(f"{other_name} ({count:,})" for other_name, count in next_places)
        verb = "comes" if len(next_places) == 1 else "come"
        text += f" Next {verb} {names}."
    is_tied = bool(next_places) and next_places[0][1] == user_count
    yield f"{name} {'is among the busiest places' if is_tied else 'draws the most people'}", text


def _compare_proportions(
    table: pl.DataFrame, first_column: str, second_column: str, totals: tuple[int, int]
) -> pl.DataFrame:
    """Return the `is_named` places whose shares of two groups differ in a z-test, by descending z-score (`lead`).

    `first_column` and `second_column` hold each group's user counts, and `totals` their denominators.
    """
    first_share, second_share = pl.col(first_column) / totals[0], pl.col(second_column) / totals[1]
    pooled_share = (pl.col(first_column) + pl.col(second_column)) / sum(totals)
    standard_error = (pooled_share * (1 - pooled_share) * (1 / totals[0] + 1 / totals[1])).sqrt()
    shares = table.filter("is_named").select(
        "name", first=first_share, second=second_share, lead=((first_share - second_share) / standard_error).fill_nan(0)
    )
    return shares.filter(pl.col("lead").abs() >= _MIN_Z_SCORE).sort("lead", descending=True, maintain_order=True)


def _describe_user_kinds(visit_statistics: VisitStatistics) -> Iterator[Finding]:
    """Compare visitors with residents. Residents visit more places, so each group is normalised by its own total."""
    if not {"visitors", "residents"} <= visit_statistics.total_user_counts.keys():
        return
    places = visit_statistics.places.drop_nulls("visitors")
    visitor_count = visit_statistics.total_user_counts["visitors"]
    resident_count = visit_statistics.total_user_counts["residents"]
    text = f"The other {resident_count:,} were here in three or more months, and count as residents."
    if all(totals := (int(places["visitors"].sum()), int(places["residents"].sum()))):
        differences = _compare_proportions(places, "visitors", "residents", totals)
        preferred_places = {
            "visitors": differences.filter(pl.col("lead") > 0),
            "residents": differences.filter(pl.col("lead") < 0).reverse(),
        }
        clauses = [f"{kind} lean to {rows['name'][0]}" for kind, rows in preferred_places.items() if rows.height]
        text = f"As a share of their own places, {', and '.join(clauses)}." if clauses else text
    yield f"{visitor_count / visit_statistics.total_user_counts['people']:.0%} of the people are visitors", text


def _describe_seasonality(visit_statistics: VisitStatistics) -> Iterator[Finding]:
    """Yield the busiest month. Three full years are required to separate seasonality from a long-term trend."""
    months = visit_statistics.monthly_user_counts.tail(visit_statistics.monthly_user_counts.height // 12 * 12)
    visits_in_full_years = visit_statistics.dated_visits.join(months, on="month", how="semi")
    counts = count_users_per_group(visits_in_full_years, pl.col("month").dt.month()).sort("people", maintain_order=True)
    if counts.height > 1 and months.height >= _MIN_PERIOD_MONTHS:
        (quietest_month, min_count), (busiest_month, max_count) = counts.row(0), counts.row(-1)
        if max_count - min_count >= (_MIN_Z_SCORE + 1) * (max_count + min_count) ** 0.5:
            yield (
                f"{calendar.month_name[busiest_month]} is the busiest month",
                f"It brings {max_count / min_count:.1f} times as many people as {calendar.month_name[quietest_month]}.",
            )


def _describe_top_flow(flow_statistics: FlowStatistics) -> Iterator[Finding]:
    name_by_id = dict(flow_statistics.visit_statistics.places.select("poi_id", "name").iter_rows())
    for from_id, to_id, user_count in flow_statistics.get_top_flows(1).iter_rows():
        if flow_statistics.flow_basis == "next_stop":
            yield (
                f"The commonest step is from {name_by_id[from_id]} to {name_by_id[to_id]}",
                f"{user_count:,} people went straight from the one to the other.",
            )
        else:
            qualifier = " on one day" if flow_statistics.flow_basis == "same_day" else ""
            yield (
                f"{name_by_id[from_id]} and {name_by_id[to_id]} go together",
                f"{user_count:,} people went to both{qualifier}, and no pair has more.",
            )


def _describe_trend(visit_statistics: VisitStatistics) -> Iterator[Finding]:
    """Yield the place whose share of people rose most significantly between the two halves of the data.

    Shares are compared instead of counts, because the volume of photos and check-ins changes over time.
    """
    months = visit_statistics.monthly_user_counts.drop_nulls()
    later_months = months.filter(pl.col("people").cum_sum() > pl.col("people").sum() / 2)["month"]
    if visit_statistics.monthly_user_counts.height < _MIN_PERIOD_MONTHS:
        return
    split_year = later_months[0].year + (later_months[0].month > 6)
    visits = visit_statistics.dated_visits.join(months, on="month", how="semi").with_columns(
        is_later=pl.col("month").dt.year() >= split_year
    )
    counts = count_users_per_group(visit_statistics.filter_public_places(visits), "poi_id", "is_later")
    earlier_counts, later_counts = (counts.filter(is_later=is_later).drop("is_later") for is_later in (False, True))
    counts_in_both_halves = (
        visit_statistics.places.select("poi_id", "name", "is_named")
        .join(later_counts, on="poi_id")
        .join(earlier_counts, on="poi_id")
        .sort("poi_id")
    )
    if counts_in_both_halves.height:
        totals = tuple(count_users_per_group(visits, "is_later")["people"].reverse())
        rising_places = _compare_proportions(
            counts_in_both_halves, "people", "people_right", (totals[0], totals[1])
        ).filter(pl.col("lead") > 0)
        for name, share_after, share_before, _ in rising_places.head(1).iter_rows():
            yield (
                f"{name} is gaining",
                f"{share_after:.1%} of people went there from {split_year} on, against {share_before:.1%} before.",
            )
