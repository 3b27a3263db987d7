"""Counts of distinct users by place and time. Counts below `MIN_USER_COUNT` are suppressed."""

from collections.abc import Callable
from functools import cached_property

import polars as pl

from geoassets.mining.checks import compute_outlier_distances_km
from geoassets.mining.residents import add_user_kinds
from geoassets.privacy.counts import MIN_USER_COUNT, build_user_kind_aggregations, count_users_per_group
from geoassets.privacy.places import IS_WITHHELD

TableScanner = Callable[[str], pl.LazyFrame]
"""A function that returns one of a city's tables by name."""
_START_END_TRIM_FRACTIONS = 0.01, 0.002
"""The fractions of user-months trimmed from the start and the end of the period, to drop wrong camera dates."""


def is_not_midnight(column: str) -> pl.Expr:
    """Return whether `column` is null or not exactly midnight, which sources write for an unknown time of day."""
    return pl.col(column).ne_missing(pl.col(column).dt.truncate("1d")) | pl.col(column).is_null()


class VisitStatistics:
    """A city's visit statistics. `people` counts all users, split into `visitors` and `residents` by `user_kind`."""

    def __init__(self, scan: TableScanner) -> None:
        self.scan = scan
        columns = "user_id", "poi_id", "arrived_at", "visited_at", "has_time", "has_valid_date"
        self.visits = add_user_kinds(scan("visits").select(columns), scan("photo_months").collect()).collect()

    @cached_property
    def dated_visits(self) -> pl.DataFrame:
        """The visits that have a valid date, with their `month`."""
        return self.visits.filter("has_valid_date").with_columns(
            month=pl.col("visited_at").dt.date().dt.truncate("1mo")
        )

    @cached_property
    def total_user_counts(self) -> dict[str, int]:
        """The city-wide counts of people, visitors and residents, without those that are suppressed."""
        totals = self.visits.unique("user_id").select(**build_user_kind_aggregations()).row(0, named=True)
        return {name: count for name, count in totals.items() if (count or 0) >= MIN_USER_COUNT}

    @cached_property
    def user_counts_by_place(self) -> pl.DataFrame:
        """The counts of people, visitors and residents for each place with at least `MIN_USER_COUNT` users."""
        place_user_pairs = self.visits.select("poi_id", "user_id", "user_kind").unique()
        counts = (
            place_user_pairs.group_by("poi_id")
            .agg(**build_user_kind_aggregations())
            .filter(pl.col("people") >= MIN_USER_COUNT)
        )
        # If the city has only one or two users of a kind, the suppressed counts would reveal their places.
        return counts.with_columns(pl.when(len(self.total_user_counts) > 1).then(pl.col("visitors", "residents")))

    @cached_property
    def places(self) -> pl.DataFrame:
        """The places that are not withheld and have at least `MIN_USER_COUNT` users, most visited first.

        `is_stray` marks a geographic outlier. `is_named` is false if the name is only "Place" and an id.
        """
        pois = self.scan("pois").collect()
        # A bare id is not a useful label, so it is prefixed with the category.
        is_bare_id = (pl.col("name") == pl.col("poi_id")) & pl.col("name").str.contains(r"^\S*\d\S*$")
        category_label = pl.col("category").str.extract(r"^([^,;/]+?)(?:[,;/]|-\p{Lu}|$)").fill_null("Place")
        return (
            pois.with_columns(is_stray=compute_outlier_distances_km(pois).is_not_null())
            .remove(IS_WITHHELD)
            .join(self.user_counts_by_place, on="poi_id", maintain_order="left")
            .with_columns(name=pl.when(is_bare_id).then(category_label + " " + pl.col("name")).otherwise("name"))
            .with_columns(is_named=~pl.col("name").str.contains(r"^Place \S*\d"))
            .sort("people", descending=True, maintain_order=True)
        )

    def filter_public_places(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the `rows` whose `poi_id` is in `places`."""
        return rows.join(self.places, on="poi_id", how="semi", maintain_order="left")

    @cached_property
    def monthly_user_counts(self) -> pl.DataFrame:
        """The user count `people` by `month`, trimmed by `_START_END_TRIM_FRACTIONS`; null where it is suppressed."""
        counts = count_users_per_group(self.dated_visits, "month")
        cumulative_fraction = pl.col("people").cum_sum() / pl.col("people").sum()
        trimmed_months = counts.filter(
            cumulative_fraction > _START_END_TRIM_FRACTIONS[0],
            cumulative_fraction.shift(fill_value=0) < 1 - _START_END_TRIM_FRACTIONS[1],
        )["month"]
        if trimmed_months.is_empty():
            return counts
        all_months = pl.date_range(trimmed_months[0], trimmed_months[-1], "1mo", eager=True).to_frame("month")
        return all_months.join(counts, on="month", how="left", maintain_order="left")

    def count_users_by_time_slot(self, *group_columns: str) -> dict[str, pl.DataFrame]:
        """Return user counts (`people`) by `group_columns` and `slot`, for "hours", "weekdays" and "months".

        `slot` is the zero-based index of the hour, weekday or month.
        """
        dated_visits = self.filter_public_places(self.dated_visits) if group_columns else self.dated_visits
        visit_time = pl.col("visited_at").alias("slot")
        counts_by_time_unit = {
            "hours": count_users_per_group(
                dated_visits.filter("has_time", is_not_midnight("arrived_at")), *group_columns, visit_time.dt.hour()
            ),
            "weekdays": count_users_per_group(dated_visits, *group_columns, visit_time.dt.weekday() - 1),
            "months": count_users_per_group(dated_visits, *group_columns, visit_time.dt.month() - 1),
        }
        # With under two years of data, monthly counts reflect the source's growth more than seasonality.
        return {
            name: table
            for name, table in counts_by_time_unit.items()
            if name != "months" or self.monthly_user_counts.height >= 24
        }
