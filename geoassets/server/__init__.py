"""The HTTP interface and the planning page."""
