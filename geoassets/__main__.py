"""The entry point of the `geoassets` command, with garbage collection tuned for fast startup and exit."""

import atexit
import gc
import sys

_GC_THRESHOLD = 200_000
"""Allocations between garbage collections. At a threshold of 700, collections take a fifth of the import time."""


def _skip_final_collection() -> None:
    """Skip the garbage collection at exit, unless triton (loaded by torch) would report the objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def run() -> None:
    """Configure the garbage collector and run the command line."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)
    from geoassets.cli import main

    main()


if __name__ == "__main__":
    run()
