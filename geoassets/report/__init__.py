"""Render a city's report as an HTML page of maps and charts."""
