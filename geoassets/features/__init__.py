"""Features of users and places: visit contexts, topics and similarities."""
