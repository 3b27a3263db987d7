"""Recognise the exports of vendors and public datasets, and handle their special cases."""
