"""Read each file format as rows of text."""
