"""Mine places, visits and trajectories from photos and check-ins."""
