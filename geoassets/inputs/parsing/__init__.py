"""Parse text as ids, numbers, measures, positions and times, whatever its file format or vendor."""
