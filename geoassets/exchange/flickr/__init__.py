"""Collect a city's photo metadata from Flickr's API."""
