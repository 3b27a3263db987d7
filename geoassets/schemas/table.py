"""The base class of all table schemas."""

import inspect
import re

import dataframely as dy
import polars as pl


class Table(dy.Schema):
    """A table is named after its class in snake case, and described by its docstring."""

    @classmethod
    def get_table_name(cls) -> str:
        """Return the class name in snake case."""
        return re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def get_table_description(cls) -> str:
        """Return the class docstring on one line."""
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def get_documentation(cls) -> tuple[str, str, list[tuple[str, str, str]]]:
        """Return the table's name and description, and each column's name, type and description."""
        columns = [(name, str(column.dtype), column.description or "") for name, column in cls.columns().items()]
        return cls.get_table_name(), cls.get_table_description(), columns

    @classmethod
    def has_column_hashes(cls) -> bool:
        """Return whether the store records a hash per column, so that a step can depend on only some columns."""
        return False

    @classmethod
    def get_polars_schema(cls) -> pl.Schema:
        """Return the column names and types as a Polars schema."""
        return pl.Schema({name: column.dtype for name, column in cls.columns().items()})

    @classmethod
    def create_empty_frame(cls) -> pl.DataFrame:
        """Return a data frame with the table's columns and no rows."""
        return pl.DataFrame(schema=cls.get_polars_schema())
