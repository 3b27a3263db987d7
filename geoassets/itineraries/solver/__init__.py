"""The exact and heuristic route solvers that all itinerary methods share."""
