"""Recognise the file names under which public datasets and exports are distributed."""

from collections.abc import Sequence

PUBLISHED_NAME_PATTERNS = {
    "visits": r"((lim|chen)/)?(uservisits|traj)-[^/]*|[^/]*check-?_?ins[^/]*|dataset_tsmc2014_[^/]*"
    r"|yelp_academic_dataset_review[^/]*|[^/]*\.inter",
    "pois": r"((lim|chen)/)?poi-[^/]*|dataset_tist2015_pois[^/]*|yelp_academic_dataset_business[^/]*"
    r"|(?!new_pois)[^/]*\.item|saved places\.json",
}
"""A regular expression for the relative paths, by input."""


def select_preferred_exports(file_names: Sequence[str]) -> list[str]:
    """Return the paths in `file_names` to read. Those under `chen/` are read only if there are no others."""
    return [name for name in file_names if not name.lower().startswith("chen/")] or list(file_names)
