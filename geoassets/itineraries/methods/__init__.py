"""The built-in itinerary methods, one module per family. `registry.py` lists them."""
