"""Selection, download and embedding of place pictures."""
