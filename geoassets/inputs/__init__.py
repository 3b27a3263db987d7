"""Read a city's input files into validated tables and rejected rows."""
