"""Storage of each city's tables, and their publication in DuckDB."""
