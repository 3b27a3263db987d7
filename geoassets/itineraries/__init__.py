"""Itinerary planning: methods, route solvers and the planning service."""
