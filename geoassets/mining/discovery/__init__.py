"""Discover places by clustering photos, name them, and keep their ids stable."""
