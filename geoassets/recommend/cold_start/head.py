"""The head: a fitted map from a place's content to its factors (equation 9 of the CNNMF paper)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Head:
    """A fitted head, with its estimates for the places in `pois` and its validation losses."""

    kind: Literal["kernel", "network"]
    arrays: dict[str, np.ndarray]
    """The fitted parameters, which are stored with the model."""
    held_out_estimates: np.ndarray
    """Each place's estimated factors, made without its own regression target."""
    losses: np.ndarray
    """The validation loss at each step of the search or training, as a share of the targets' variance."""
