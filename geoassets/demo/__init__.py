"""Synthetic cities with generated places, preferences and routes, for demonstration and not for benchmarking."""
