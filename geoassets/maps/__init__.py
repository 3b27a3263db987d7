"""Read an OpenStreetMap extract, and derive sights and a base map from it."""
