"""Every table's schema, declared once.

A schema gives the table's validation, its DuckDB comments, its Dagster column metadata and its reference page. The
`city` column is added when a table is published to DuckDB.
"""
