"""Import and export files for other tools: exports, predictions, worldwide dumps and public datasets."""
