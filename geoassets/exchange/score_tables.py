"""Format the benchmark's results as tables for the terminal, CSV and LaTeX."""

from collections.abc import Callable
from pathlib import Path

import polars as pl
from tabulate import tabulate

from geoassets.charts.svg import render_line_chart
from geoassets.common.spreadsheets import write_csv
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS

TableReader = Callable[[str], pl.DataFrame]


def _format_with_error(value: float, error: float | None) -> str:
    return f"{value:.3f}" + ("" if error is None else f" ± {error:.3f}")


def _format_comparison(baseline: str | None, difference: float | None, p_value: float | None) -> str:
    if baseline is None or difference is None:
        return ""
    text = f"{difference:+.3f} on {baseline}"
    if p_value is None:
        return text
    return text + (" (p < 0.001)" if p_value < 0.001 else f" (p = {p_value:.3f})")


def _format_ranking_table(scores: pl.DataFrame, label_column: str) -> pl.DataFrame:
    """Return a formatted row for each value of `label_column`, with its ranking metrics at cutoff 10."""
    values_by_key = {
        (row[0], row[1], row[2]): row[3] for row in scores.select(label_column, "metric", "n", "value").iter_rows()
    }
    rows = []
    for row in scores.filter(metric="ndcg", n=10).iter_rows(named=True):
        paper_map_values = [
            value
            for (name, metric, _), value in values_by_key.items()
            if (name, metric) == (row[label_column], "paper_map")
        ]
        rows.append(
            {
                label_column: str(row[label_column]),
                "nDCG@10 ± spread": _format_with_error(row["value"], row["spread"]),
                "recall@10": f"{values_by_key[row[label_column], 'recall', 10]:.3f}",
                "MAP@10": f"{values_by_key[row[label_column], 'map', 10]:.3f}",
                "paper MAP, mean": f"{sum(paper_map_values) / len(paper_map_values):.3f}",
                "users": row["users"],
                "lead in nDCG@10": _format_comparison(row["compared_with"], row["lead"], row["p_value"]),
            }
            | ({} if row.get("drop_from_warm") is None else {"drop": f"{row['drop_from_warm']:.1%}"})
        )
    return pl.DataFrame(rows)


def build_summary_tables(read_table: TableReader) -> dict[str, pl.DataFrame]:
    """Return the non-empty summary tables by title, formatted for display."""
    tables = {}
    label_columns_by_table = (("recommendations", "method"), ("ablations", "without"), ("topics", "topics"))
    for name, label_column in label_columns_by_table:
        for (protocol,), scores in read_table(f"benchmark_{name}").partition_by("protocol", as_dict=True).items():
            tables[f"{name}, {protocol}"] = _format_ranking_table(scores, label_column)
    itineraries = read_table("benchmark_itineraries")
    for is_perstour, group in itineraries.group_by(pl.col("method") == "perstour", maintain_order=True):
        title = "itineraries, given the true duration" if is_perstour[0] else "itineraries"
        if group["too_small"].any():
            title += " (too few queries to compare methods on)"
        tables[title] = pl.DataFrame(
            {
                "method": row["method"],
                "F1 ± error": _format_with_error(row["f1"], row["f1_error"]),
                "pairs-F1 ± error": _format_with_error(row["pairs_f1"], row["pairs_f1_error"]),
                "queries": row["queries"],
                "lead in F1": _format_comparison(row["compared_with"], row["f1_lead"], row["f1_p_value"]),
            }
            for row in group.iter_rows(named=True)
        )
    if (days := read_table("benchmark_days")).height:
        tables["days of eight hours"] = pl.DataFrame(
            {
                "method": row["method"],
                "share seen ± error": _format_with_error(row["share_seen"], row["standard_error"]),
                "of the top five sights": f"{row['top_sights']:.1f}",
                "visitors": row["visitors"],
                "lead in share seen": _format_comparison(row["compared_with"], row["lead"], row["p_value"]),
            }
            for row in days.iter_rows(named=True)
        )
    skips = read_table("benchmark_skips")
    return tables | ({"skipped": skips} if skips.height else {})


def write_score_files(read_table: TableReader, output_directory: Path) -> None:
    """Write the raw summary tables as CSV, the formatted ones as LaTeX, and the topic sweep as SVG plots."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in (
        schema.get_table_name() for schema in BENCHMARK_SCHEMAS if not schema.get_table_name().endswith("_scores")
    ):
        with (output_directory / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            write_csv(file, read_table(name).columns, read_table(name).iter_rows())
    latex = "\n".join(_render_latex(title, scores) for title, scores in build_summary_tables(read_table).items())
    (output_directory / "tables.tex").write_text(latex, encoding="utf-8")
    topic_scores = read_table("benchmark_topics").filter(metric="ndcg", n=10)
    for (protocol,), protocol_scores in topic_scores.partition_by("protocol", as_dict=True).items():
        plot = render_line_chart(
            protocol_scores["topics"].to_numpy(), protocol_scores["value"].to_numpy(), "topics", f"nDCG@10, {protocol}"
        )
        (output_directory / f"topics-{protocol}.svg").write_text(plot, encoding="utf-8")


def _render_latex(title: str, table: pl.DataFrame) -> str:
    """Return `table` as a LaTeX table. `title` is never user input, so it needs no escaping."""
    body = tabulate(table.rows(), table.columns, "latex", disable_numparse=True)
    return f"\\begin{{table}}\n\\caption{{{title.replace('_', ' ')}}}\n{body}\n\\end{{table}}\n"
