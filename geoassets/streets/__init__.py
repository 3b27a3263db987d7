"""The pedestrian network, and routes and travel times between points."""
