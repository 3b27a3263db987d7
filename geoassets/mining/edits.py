"""Apply the user's edits to places."""

from collections.abc import Iterable

import polars as pl

from geoassets.common.output import StepOutput
from geoassets.common.reason_codes import ReasonCode
from geoassets.inputs.parsing.rows import build_rejects
from geoassets.maps.kinds import infer_kind, resolve_place_kind

_EDITABLE_COLUMNS = ("name", "category", "stay_minutes", "opening_hours", "hidden")


def resolve_merges(edits: pl.DataFrame, poi_ids: Iterable[str]) -> dict[str, str]:
    """Return the final merge target of each merged place among `poi_ids`. Targets outside `poi_ids` are skipped."""
    target_by_source_id = dict(edits.drop_nulls("merge_into").select("poi_id", "merge_into").iter_rows())
    existing_ids = set(poi_ids) if target_by_source_id else set()
    merges: dict[str, str] = {}
    for source in sorted(target_by_source_id.keys() & existing_ids):
        target = source
        while target in target_by_source_id:
            target = target_by_source_id[target]
            if target in existing_ids:
                merges[source] = target
    return merges


def list_all_poi_ids(pois: pl.DataFrame) -> list[str]:
    """Return the ids of `pois` and of the places merged into them."""
    return [*pois["poi_id"], *pois["merged_ids"].explode().drop_nulls()]


def remap_merged_ids(rows: pl.DataFrame, pois: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with the `poi_id` of each merged place replaced by that of its target."""
    merge_pairs = pois.select("merged_ids", "poi_id").explode("merged_ids").drop_nulls()
    return rows.with_columns(pl.col("poi_id").replace(*merge_pairs)) if merge_pairs.height else rows


def apply_merges(pois: pl.DataFrame, edits: pl.DataFrame) -> pl.DataFrame:
    """Return `pois` with merges applied. A target keeps its name and position, and gets the union of the outlines."""
    merges = resolve_merges(edits, pois["poi_id"])
    if not merges:
        return pois.with_columns(merged_ids=pl.lit([], pl.List(pl.String)))
    import shapely

    target = pl.col("poi_id").replace(merges)
    groups = pois.group_by(target.alias("target")).agg(pl.col("outline").drop_nulls(), ids="poi_id")
    outlines = {
        poi_id: shapely.union_all(shapely.make_valid(shapely.from_wkt(group_outlines))).wkt
        for poi_id, group_outlines, group_ids in groups.iter_rows()
        if group_outlines and len(group_ids) > 1
    }
    merged_ids = groups.select(
        poi_id="target", merged_ids=pl.col("ids").list.set_difference(pl.concat_list("target")).list.sort()
    )
    return pois.join(merged_ids, on="poi_id", maintain_order="left").with_columns(
        outline=pl.col("poi_id").replace_strict(outlines, default=pl.col("outline"), return_dtype=pl.String)
    )


def apply_edits(places: pl.DataFrame, edits: pl.DataFrame) -> pl.DataFrame:
    """Return `places` with `edits` applied and the column `kind` set.

    An existing `kind` column comes from the map, and is passed to `resolve_place_kind` as `map_kind`.
    """
    joined = places.join(
        edits.select("poi_id", *_EDITABLE_COLUMNS),
        on="poi_id",
        how="left",
        suffix="_edit",
        maintain_order="left",
    )
    table = joined.with_columns(
        pl.coalesce(f"{column}_edit", column).alias(column) for column in _EDITABLE_COLUMNS
    ).with_columns(pl.col("hidden").fill_null(False))
    map_kinds = table["kind"] if "kind" in places else [None] * table.height
    kinds = [
        infer_kind(edited_category) if edited_category else resolve_place_kind(category, name, map_kind)
        for edited_category, category, name, map_kind in zip(
            *table["category_edit", "category", "name"], map_kinds, strict=True
        )
    ]
    return table.with_columns(kind=pl.Series(kinds, dtype=pl.String)).drop(
        f"{column}_edit" for column in _EDITABLE_COLUMNS
    )


def find_unused_edits(edits: pl.DataFrame, pois: pl.DataFrame, new_pois: pl.DataFrame) -> StepOutput:
    """Return the `unused_edits` table, with a warning unless it is empty."""
    existing_ids = set(list_all_poi_ids(pois))
    new_ids = set(new_pois["poi_id"])
    unused_edits = []
    for poi_id, target, file, line in edits.select("poi_id", "merge_into", "file", "file_line").iter_rows():
        if poi_id not in existing_ids and poi_id not in new_ids:
            unused_edits.append((file, line, ReasonCode.UNKNOWN_PLACE, f"the city has no place {poi_id}"))
        elif target is not None and new_ids & {poi_id, target}:
            unused_edits.append(
                (file, line, ReasonCode.INVALID_MERGE, f"a new place cannot be merged ({poi_id} into {target})")
            )
        elif target is not None and target not in existing_ids:
            unused_edits.append(
                (file, line, ReasonCode.UNKNOWN_PLACE, f"the city has no place {target} to merge {poi_id} into")
            )
    examples = "; ".join(f"{file}, line {line}: {reason}" for file, line, _, reason in unused_edits[:5])
    warning = f"Some edits were not applied ({examples}). The table unused_edits has all {len(unused_edits)}."
    return StepOutput(build_rejects(unused_edits), warnings={"edits_apply": warning if unused_edits else None})
