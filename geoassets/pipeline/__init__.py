"""Steps, their fingerprints, and refreshing a city. This package does not depend on Dagster."""
