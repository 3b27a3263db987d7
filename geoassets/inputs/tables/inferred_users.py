"""Infer the users of the pictures and rows that have no user id."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from geoassets.config.inputs import PeopleFileSettings
from geoassets.inputs.exports.export_format import DEFAULT_USER_ID
from geoassets.inputs.parsing.rows import FileRows
from geoassets.inputs.tables.excluded_users import ExcludedUserFilter
from geoassets.privacy.users import PhotoOrigin, find_user_directories, group_origins_by_user

ORIGIN_SCHEMA = pl.Schema({**dict.fromkeys(PhotoOrigin._fields[:-1], pl.String()), "is_album": pl.Boolean()})


def infer_users(
    files: Sequence[FileRows], settings: PeopleFileSettings, excluded_users: ExcludedUserFilter
) -> tuple[str, ...]:
    """Set `user_id` in the rows with `is_user_inferred`, and drop those of `excluded_users`.

    Return a note if several directories were merged into one user, and otherwise an empty tuple.
    """
    files = [rows for rows in files if "is_user_inferred" in rows.frame]
    if not files:
        return ()
    for rows in files:
        rows.set_columns(
            **{name: pl.lit(None, dtype) for name, dtype in ORIGIN_SCHEMA.items() if name not in rows.frame}
        )
    origins = pl.concat(rows.frame.filter("is_user_inferred").select(PhotoOrigin._fields) for rows in files)
    row_counts = origins.group_by(PhotoOrigin._fields, maintain_order=True).len()
    origins_by_user = _assign_user_ids(
        {PhotoOrigin(*origin): count for *origin, count in row_counts.iter_rows()}, settings
    )
    # A merged user's id can change when a directory is added, so directory and artist names are matched too.
    included_origins = [
        (*origin, user_id)
        for user_id, group in origins_by_user.items()
        if not excluded_users.contains_any(
            [user_id, *(name for origin in group for name in (origin.top_directory, origin.artist))]
        )
        for origin in group
    ]
    inferred_user_ids = pl.DataFrame(included_origins, {**ORIGIN_SCHEMA, "inferred_user_id": pl.String}, orient="row")
    for rows in files:
        joined = rows.frame.join(
            inferred_user_ids, on=PhotoOrigin._fields, how="left", nulls_equal=True, maintain_order="left"
        )
        user_id = pl.when("is_user_inferred").then("inferred_user_id").otherwise("user_id")
        rows.frame = joined.with_columns(user_id=user_id)
        rows.exclude_rows(pl.col("user_id").is_null())
    return _describe_merged_directories(origins_by_user, settings)


def _assign_user_ids(
    row_counts: Mapping[PhotoOrigin, int], settings: PeopleFileSettings
) -> dict[str, list[PhotoOrigin]]:
    """Return the origins of each user, by user id."""
    origins_by_user: dict[str, list[PhotoOrigin]] = defaultdict(list)
    default_id = settings.user or DEFAULT_USER_ID
    if settings.folders == "auto":
        user_directories = find_user_directories(row_counts)
        for group in group_origins_by_user(row_counts):
            directories = (origin.top_directory for origin in group if origin.top_directory in user_directories)
            artists = (origin.artist for origin in group if origin.artist)
            origins_by_user[min(filter(None, directories), default=None) or min(artists, default=default_id)] += group
    else:
        for origin in row_counts:
            name = (origin.top_directory or origin.artist) if settings.folders == "users" else None
            origins_by_user[name or default_id].append(origin)
    return origins_by_user


def _describe_merged_directories(
    origins_by_user: Mapping[str, Collection[PhotoOrigin]], settings: PeopleFileSettings
) -> tuple[str, ...]:
    directory_count = len({origin.top_directory for group in origins_by_user.values() for origin in group} - {None})
    user_count = sum(any(origin.top_directory for origin in group) for group in origins_by_user.values())
    if settings.folders != "auto" or user_count >= directory_count:
        return ()
    return (
        f"The {directory_count:,} folders in {settings.key}/ are grouped into {user_count:,} "
        f"{'user' if user_count == 1 else 'users'}, because they are dates or albums, or share an artist or a camera. "
        f'If each is a separate user, set folders = "users" under [{settings.key}] in city.toml.',
    )
