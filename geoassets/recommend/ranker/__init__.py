"""The two-stage model's ranker for visited places: features, training examples and fitting."""
