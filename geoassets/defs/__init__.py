"""The Dagster definitions, generated from the steps in `geoassets.assets`."""
