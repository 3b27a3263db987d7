"""Format the benchmark's results over several cities as tables of methods by cities."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl
from tabulate import LATEX_ESCAPE_RULES, tabulate

from geoassets.evaluation.statistics import compute_paired_p_value
from geoassets.exchange.score_tables import TableReader
from geoassets.recommend.validation.metrics import RANK_CUTOFFS

_MAX_P_VALUE = 0.05
COMPARISON_LEGEND = (
    f"The best of each column is in bold, with * if it leads the second at p < {_MAX_P_VALUE} in a paired t-test."
)


class ScoreCell(NamedTuple):
    """A method's score in one city. `is_significant` is true if it significantly exceeds the second-best score."""

    value: float
    is_best: bool
    is_significant: bool


ComparisonTable = dict[str, dict[str, ScoreCell]]
"""Cells by column name (a city, or the mean), then by method."""


def build_comparison_tables(readers_by_city: Mapping[str, TableReader]) -> dict[str, ComparisonTable]:
    """Return a table by title for each metric that two or more cities have.

    The last column is the mean over cities, for the methods that have a score in every city.
    """
    all_tables: dict[str, ComparisonTable] = {}
    for city, read_table in readers_by_city.items():
        for title, method_scores, case_scores in _generate_metrics(read_table):
            all_tables.setdefault(title, {})[city] = _build_column(method_scores, case_scores)
    tables = {title: table for title, table in all_tables.items() if len(table) > 1}
    for table in tables.values():
        shared_methods = [
            method for method in _list_methods(table) if all(method in column for column in table.values())
        ]
        means = {
            method: sum(column[method].value for column in table.values()) / len(table) for method in shared_methods
        }
        table["mean of all"] = {
            method: ScoreCell(mean, mean == max(means.values()), False) for method, mean in means.items()
        }
    return tables


def _generate_metrics(read_table: TableReader) -> Iterator[tuple[str, pl.DataFrame, pl.DataFrame]]:
    """Yield each metric's title, its values by method, and its values by method and case (a user or trajectory)."""
    user_scores = read_table("benchmark_user_scores")
    summary = read_table("benchmark_recommendations").filter(metric="ndcg", n=10)
    for (protocol,), protocol_summary in summary.partition_by("protocol", as_dict=True).items():
        value = pl.col("ndcg").list.get(RANK_CUTOFFS.index(10))
        case_scores = user_scores.filter(protocol=protocol).select("method", case="user_id", value=value)
        yield f"Recommendations under {protocol}, nDCG@10", protocol_summary.select("method", "value"), case_scores
    # PersTour is given the true duration, so it is not comparable with the other methods.
    if (itineraries := read_table("benchmark_itineraries").filter(pl.col("method") != "perstour")).height:
        for metric, label in (("f1", "F1"), ("pairs_f1", "pairs-F1")):
            case_scores = read_table("benchmark_query_scores").select("method", case="trajectory_id", value=metric)
            yield f"Itineraries, {label}", itineraries.select("method", value=metric), case_scores
    if (days := read_table("benchmark_days")).height:
        case_scores = read_table("benchmark_day_scores").select("method", case="user_id", value="share_seen")
        yield "Days of eight hours, share seen", days.select("method", value="share_seen"), case_scores


def _build_column(method_scores: pl.DataFrame, case_scores: pl.DataFrame) -> dict[str, ScoreCell]:
    top_two_methods = method_scores.sort("value", descending=True, maintain_order=True)["method"][:2]
    best_value = method_scores["value"].max()
    means = case_scores.group_by("method", "case", maintain_order=True).agg(pl.col("value").mean())
    paired_scores = means.filter(method=top_two_methods[0]).join(
        means.filter(method=top_two_methods[-1]), on="case", maintain_order="left"
    )
    p_value = compute_paired_p_value((paired_scores["value"] - paired_scores["value_right"]).to_numpy())
    is_significant = p_value is not None and p_value < _MAX_P_VALUE
    return {
        method: ScoreCell(value, value == best_value, value == best_value and is_significant)
        for method, value in method_scores.rows()
    }


def _list_methods(table: ComparisonTable) -> list[str]:
    return list(dict.fromkeys(method for column in table.values() for method in column))


def format_table_rows(
    table: ComparisonTable, best_format: str = "{}", escape: Callable[[str], str] = str
) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of `table` as text, applying the format string `best_format` to the best scores."""

    def format_cell(cell: ScoreCell | None) -> str:
        if cell is None:
            return "-"
        formatted = (best_format if cell.is_best else "{}").format(f"{cell.value:.3f}")
        return formatted + "*" if cell.is_significant else formatted

    rows = [
        [escape(method), *(format_cell(column.get(method)) for column in table.values())]
        for method in _list_methods(table)
    ]
    return ["method", *map(escape, table)], rows


def write_comparison_tables(tables: Mapping[str, ComparisonTable], file: Path) -> None:
    """Write `tables` to `file` as LaTeX, with their titles as captions."""

    def escape_latex(text: str) -> str:
        return "".join(LATEX_ESCAPE_RULES.get(character, character) for character in text)

    latex_tables = []
    for title, table in tables.items():
        header, rows = format_table_rows(table, r"\textbf{{{}}}", escape_latex)
        body = tabulate(rows, header, "latex_raw", disable_numparse=True)
        latex_tables.append(
            f"\\begin{{table}}\n\\caption{{{escape_latex(f'{title}. {COMPARISON_LEGEND}')}}}\n{body}\n\\end{{table}}\n"
        )
    file.write_text("\n".join(latex_tables), encoding="utf-8")
