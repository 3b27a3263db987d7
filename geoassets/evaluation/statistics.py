"""Standard errors and significance tests for comparing methods.

The results equal those of `scipy.stats.sem` and `ttest_rel`. Importing `scipy.stats` would add 0.7 s to a refresh.
"""

import numpy as np
from scipy.special import stdtr


def compute_standard_error(values: np.ndarray) -> float | None:
    """Return the standard error of the mean of `values`, or None for fewer than two."""
    return float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None


def compute_paired_p_value(differences: np.ndarray) -> float | None:
    """Return the two-sided p-value of Student's paired t-test, or None for fewer than two `differences`."""
    standard_error = compute_standard_error(differences)
    if standard_error is None:
        return None
    if standard_error < 1e-12:
        return float(abs(differences.mean()) < 1e-12)
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / standard_error))
