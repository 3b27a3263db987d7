"""The asset graph: the steps, with the files and settings upstream and the publication downstream."""

from collections.abc import Iterable
from functools import cache

from geoassets.assets.graph import STEPS
from geoassets.common.hashes import hash_values
from geoassets.config.section import Section
from geoassets.pipeline import benchmark_staleness
from geoassets.pipeline.staleness import CityState, hash_settings
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS
from geoassets.storage.records import MaterializationRecord

PUBLICATION_ASSET = "publication"
UP_TO_DATE_CHECK = "up_to_date"
"""The name of a check on every asset. It is transitive, whereas Dagster's staleness covers only direct dependents."""
BENCHMARK_TABLES = [schema.get_table_name() for schema in BENCHMARK_SCHEMAS]

FILE_GROUPS_BY_SOURCE = {f"files/{step.files.name}": step.files for step in STEPS if step.files}
_SECTIONS_BY_SOURCE = {f"settings/{section.key}": section for step in STEPS for section in step.sections}
SOURCE_DESCRIPTIONS = {name: files.description for name, files in FILE_GROUPS_BY_SOURCE.items()} | {
    name: f"`[{section.key}]` in `city.toml`. {section.__doc__}" for name, section in _SECTIONS_BY_SOURCE.items()
}
"""The description of each source asset, by name."""


def _list_settings_sources(sections: Iterable[type[Section]]) -> list[str]:
    return [f"settings/{section.key}" for section in sections]


ASSET_DEPENDENCIES = {
    **{
        step.name: [
            *step.upstream,
            *_list_settings_sources(step.sections),
            *([f"files/{step.files.name}"] if step.files else []),
        ]
        for step in STEPS
    },
    PUBLICATION_ASSET: [step.name for step in STEPS if not any(step.name in other.upstream for other in STEPS)],
    **dict.fromkeys(
        BENCHMARK_TABLES,
        (*benchmark_staleness.UPSTREAM_ANNOTATIONS, *_list_settings_sources(benchmark_staleness.SETTINGS_SECTIONS)),
    ),
}
"""The direct dependencies of each computed asset, in dependency order."""


@cache
def compute_code_versions() -> dict[str, str]:
    """Return the code version of each computed asset, by name."""
    benchmark_versions = dict.fromkeys(BENCHMARK_TABLES, hash_values(benchmark_staleness.compute_benchmark_versions()))
    return {step.name: hash_values(step.versions) for step in STEPS} | benchmark_versions | {PUBLICATION_ASSET: "1"}


def compute_data_version(*records: MaterializationRecord) -> str:
    """Return a hash of the content hashes in `records`."""
    return hash_values([record.parts for record in records])


def compute_source_versions(state: CityState) -> dict[str, str]:
    """Return the data version of each of the city's file and settings sources, by name."""
    return {
        name: hash_values(state.files.compute_content_hashes(files.matches))
        for name, files in FILE_GROUPS_BY_SOURCE.items()
    } | {name: hash_values(hash_settings([section], state.settings)) for name, section in _SECTIONS_BY_SOURCE.items()}
