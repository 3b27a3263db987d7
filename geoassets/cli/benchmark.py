"""Commands that compare methods: `benchmark` and `score`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from geoassets.cli.operate import open_recorder, publish_and_print_result, refresh_and_publish
from geoassets.cli.terminal import (
    CitiesArgument,
    CityArgument,
    DataDirectoryOption,
    create_progress_display,
    print_message,
    print_table,
)
from geoassets.pipeline.timing import Timing
from geoassets.storage.data_directory import DataDirectory


def benchmark(
    cities: CitiesArgument = None,
    method: Annotated[
        list[str] | None, typer.Option(help="Run only this method: a name, or my.py:Class. Repeatable.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help="recommendations, studies or itineraries. Repeatable.")] = None,
    protocol: Annotated[
        list[str] | None, typer.Option(help="warm, future, cold, paper, paper_cold, new_only or day. Repeatable.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Repeats of each protocol except new_only.")] = 3,
    repeats: Annotated[int, typer.Option(min=1, help="Repeats of new_only's five folds.")] = 10,
    out: Annotated[
        Path | None,
        typer.Option(help="Output directory for CSV, LaTeX and plots. Default: benchmarks/ in the data folder."),
    ] = None,
    data: DataDirectoryOption = None,
) -> None:
    """Score every method, ablation and sweep. It takes minutes per city."""
    from geoassets.pipeline.benchmark import BENCHMARK_PARTS, PROTOCOLS, run_benchmark
    from geoassets.storage.store import CityStore

    data_directory = DataDirectory.from_path(data)
    with open_recorder(data_directory) as recorder:
        results = refresh_and_publish(data_directory, data_directory.select_cities(cities), recorder)
        refreshed_cities = [result.city for result in results if not result.error]
        for city in refreshed_cities:
            store = CityStore(data_directory, city)
            with create_progress_display() as progress, store.create_lock():
                task = progress.add_task(city)

                def update_progress(text: str, task: int = task, city: str = city) -> None:
                    progress.update(task, description=f"{city}: {text}")  # type: ignore[arg-type]

                started_at = time.time()
                run_benchmark(
                    store, method or (), only or BENCHMARK_PARTS, protocol or PROTOCOLS, seeds, repeats, update_progress
                )
            recorder.record_timings(city, {"benchmark": Timing.measure_since(started_at)})
            _write_city_scores(data_directory, city, out)
        _write_city_comparison(data_directory, refreshed_cities, out)
        publish_and_print_result(data_directory, recorder)
    if any(result.error for result in results):
        raise typer.Exit(1)


def score(
    city: CityArgument,
    file: Annotated[Path, typer.Argument(help="Predictions for the files of `geoassets export --splits`.")],
    method: Annotated[str | None, typer.Option(help="Method name in the tables. Default: the file's stem.")] = None,
    data: DataDirectoryOption = None,
) -> None:
    """Check and score another program's predictions, and add them to the benchmark tables."""
    from geoassets.pipeline.benchmark import add_predictions
    from geoassets.storage.published import PublishedCity
    from geoassets.storage.store import CityStore

    data_directory = DataDirectory.from_path(data)
    store = PublishedCity(CityStore(data_directory, city)).store
    with store.create_lock():
        warning = add_predictions(store, file, method or file.name.partition(".")[0])
    with open_recorder(data_directory) as recorder:
        recorder.record_timings(city, {})
        _write_city_scores(data_directory, city, None)
        if warning:
            print_message(warning, "yellow", stderr=True)
        publish_and_print_result(data_directory, recorder)


def _write_city_scores(data_directory: DataDirectory, city: str, output_directory: Path | None) -> None:
    """Print the benchmark tables of `city`, and write them under `output_directory`."""
    from geoassets.exchange.score_tables import build_summary_tables, write_score_files
    from geoassets.storage.published import PublishedCity
    from geoassets.storage.store import CityStore

    published_city = PublishedCity(CityStore(data_directory, city))
    for title, table in build_summary_tables(published_city.read_table).items():
        print_table(table.columns, table.rows(), f"{city}: {title}")
    output_path = (output_directory or data_directory.root / "benchmarks") / city
    write_score_files(published_city.read_table, output_path)
    print_message(f"CSV and LaTeX are in {output_path}")


def _write_city_comparison(data_directory: DataDirectory, cities: list[str], output_directory: Path | None) -> None:
    """Print the tables that compare `cities`, and write them to `cities.tex` in `output_directory`."""
    from geoassets.exchange.city_comparison import build_comparison_tables, format_table_rows, write_comparison_tables
    from geoassets.storage.published import PublishedCity
    from geoassets.storage.store import CityStore

    if tables := build_comparison_tables(
        {city: PublishedCity(CityStore(data_directory, city)).read_table for city in cities}
    ):
        for title, table in tables.items():
            print_table(*format_table_rows(table, "[{}]"), title)
        write_comparison_tables(
            tables, output_path := (output_directory or data_directory.root / "benchmarks") / "cities.tex"
        )
        print_message(f"The best is in brackets, with * if its lead is significant. These tables are in {output_path}")
