"""The settings of `city.toml`. Each top-level key or table is one `Section`; an asset declares those it reads."""
