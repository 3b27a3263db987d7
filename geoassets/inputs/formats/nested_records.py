"""Flatten nested records. A nested field becomes a column with a name such as venue.location.lat."""

from typing import Any

import numpy as np

FlatRecord = dict[str, str | None]
_LIST_TYPES = (list, np.ndarray)


def flatten_record(value: Any, prefix: str = "") -> FlatRecord | None:
    """Return the dictionary `value` as text by dotted key, or None for another type.

    Only the first element of a list of dictionaries is included.
    """
    if not isinstance(value, dict):
        return None
    record: FlatRecord = {}
    for key, field_value in value.items():
        if isinstance(field_value, dict):
            record |= flatten_record(field_value, f"{prefix}{key}.") or {}
        elif not isinstance(field_value, _LIST_TYPES):
            record[prefix + key] = None if field_value is None else str(field_value)
        elif len(field_value) and isinstance(field_value[0], dict):
            record |= flatten_record(field_value[0], f"{prefix}{key}.0.") or {}
        else:
            record[prefix + key] = "".join(f"{item}," for item in field_value)
            if len(field_value) in (2, 3) and not isinstance(field_value[0], str):
                record |= {f"{prefix}{key}.{index}": str(item) for index, item in enumerate(field_value)}
    return record
