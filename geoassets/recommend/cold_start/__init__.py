"""Cold start: scoring places without visits from their pictures, position, category and tags."""
