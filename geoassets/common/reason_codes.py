"""Machine-readable reasons for rejecting an input file, row or value."""

from enum import StrEnum, auto


class ReasonCode(StrEnum):
    """The values of the column `rejected_rows.reason_code`. Unlike the text in `reason`, they are stable."""

    FILE_NOT_READ = auto()
    VALUE_DROPPED = auto()
    MALFORMED_ROW = auto()
    DUPLICATE = auto()
    MISSING_USER = auto()
    MISSING_POSITION = auto()
    INVALID_POSITION = auto()
    COARSE_POSITION = auto()
    INVALID_TIME = auto()
    UNKNOWN_PLACE = auto()
    INVALID_MERGE = auto()
    UNUSABLE_PICTURE = auto()
    SELFIE = auto()
    DELETED = auto()
    NOT_A_VISIT = auto()
    LOW_RATING = auto()
