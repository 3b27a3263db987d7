"""Run benchmarks by name, and print their tables as Markdown."""

import argparse
import importlib
import os
from pathlib import Path

BENCHMARKS = {
    "interfaces": "every feature through every interface, at typical and tenfold size",
    "scale": "100 cities, a city of a million photos, ten million photos, a world dump and a new place",
    "check_ins": "cities of up to 200,000 places, and gowalla's published split (real data)",
    "serving": "the server under load, during long plans and a refresh, and a report of 30,000 places (real data)",
    "context": "recommendations with and without each held-out visit's time and weather (real data)",
    "release": "refreshes and commands compared with the last release (real data, a git checkout and uv)",
    "solver": "the route solver compared with PuLP with CBC, and city.plan (real data)",
    "days": "plans of one to fourteen days compared with PyVRP (real data)",
    "discovery": "place discovery compared with scikit-learn's DBSCAN (real data)",
    "streets": "walks compared with OSRM and OSMnx, city.travel, and reading a country (real extracts, and uv)",
    "factorization": "the joint factorization compared with implicit's exact ALS",
    "pictures": "from JPEG files to features, compared with a standard PyTorch loop (real data)",
    "cornac": "ncf and vbpr compared with Cornac's (real data, and Cornac installed)",
    "cold_start": "backbones and controls for new places (real data)",
    "accuracy": "the tables of docs/results.md, from a data directory that has been benchmarked",
}


def main() -> None:
    """Run the `BENCHMARK_FUNCTIONS` of each module named on the command line, filtered by `--only`."""
    benchmark_list_text = "\n".join(f"  {name:14} {description}" for name, description in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=benchmark_list_text, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["interfaces", "scale"], help="by default: interfaces scale")
    parser.add_argument(
        "--data", type=Path, default=Path("data"), help="a directory whose cities/ holds the real cities"
    )
    parser.add_argument("--only", default="", help="run only the parts whose name contains this")
    options = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in options.names:
        if name not in BENCHMARKS:
            parser.error(f"Unknown benchmark {name!r}.")
        module = importlib.import_module(f"benchmarks.{'versus_cornac' if name == 'cornac' else name}")
        for benchmark_function in module.BENCHMARK_FUNCTIONS:
            if options.only in benchmark_function.__name__:
                print(f"\n### {name}: {benchmark_function.__name__.replace('_', ' ')}\n", flush=True)
                benchmark_function(options.data.resolve())


if __name__ == "__main__":
    main()
