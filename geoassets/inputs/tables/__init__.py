"""Build the table and the rejected rows of each input from all its files."""
