"""Aggregates and charts for the report, the Dagster UI and the benchmark."""
