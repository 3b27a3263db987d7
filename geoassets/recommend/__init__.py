"""Place recommendation: models, training and serving."""
