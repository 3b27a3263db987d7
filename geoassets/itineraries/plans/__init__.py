"""Conversion of a plan request into a scheduled itinerary."""
