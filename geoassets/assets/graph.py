"""All steps in topological order, and the schemas of all tables."""

from geoassets.assets import evaluation, features, maps, mining, models, results, sources
from geoassets.pipeline.step import Step, sort_topologically
from geoassets.schemas.benchmark import BENCHMARK_SCHEMAS

_GROUP_MODULES = (sources, maps, mining, features, models, evaluation, results)

STEPS = sort_topologically(
    [step for module in _GROUP_MODULES for step in vars(module).values() if isinstance(step, Step)]
)
SCHEMAS = (*(step.schema for step in STEPS), *BENCHMARK_SCHEMAS)
