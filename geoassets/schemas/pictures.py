"""Schemas of pictures of places and their feature vectors."""

import dataframely as dy

from geoassets.schemas.table import Table


class Pictures(Table):
    """The pictures that represent each known place."""

    poi_id = dy.String(description="The place.")
    file = dy.String(description="The picture, relative to the city's folder.")
    content_hash = dy.String(description="The hash of the file's bytes.")
    user_id = dy.String(nullable=True, description="The photographer, if the picture is from photos.")
    licence = dy.String(nullable=True, description="That photo's licence.")
    owner_name = dy.String(nullable=True, description="The name with which it is credited.")
    page_url = dy.String(nullable=True, description="The web page to which the credit links.")


class NewPoiPictures(Pictures):
    """The pictures of each new place."""


class PictureFeatures(Table):
    """A pretrained network's feature vector for each picture of a known place."""

    poi_id = dy.String(description="The place.")
    content_hash = dy.String(description="The hash of the picture file.")
    user_id = dy.String(nullable=True, description="The photographer, if the picture is from photos.")
    backbone = dy.String(description="The network.")
    weights_hash = dy.String(description="The hash of the network's weights.")
    features = dy.List(dy.Float32(), description="The network's output.")


class NewPoiPictureFeatures(PictureFeatures):
    """The same network's feature vector for each picture of a new place."""
