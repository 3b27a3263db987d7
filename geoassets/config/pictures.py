"""Settings of picture selection, licences and the embedding network."""

from typing import Literal

from pydantic import Field

from geoassets.config.section import Section


class PictureSelectionSettings(Section):
    """The selection of pictures for each place."""

    key = "pictures"

    max_per_place: int = Field(
        8,
        ge=1,
        description="The maximum number of pictures per place. Those in pictures/ are selected first, then photos "
        "round-robin by user.",
    )
    max_face_share: float = Field(
        0.1,
        ge=0.05,
        le=1,
        description="A picture counts as a selfie if a face covers more than this fraction of the frame.",
    )


class LicenceSettings(Section):
    """The picture licences that the report and the planning page accept."""

    key = "licences"

    non_commercial: bool = Field(
        False, description="Whether the pages are used non-commercially, which allows CC BY-NC pictures."
    )


class BackboneSettings(Section):
    """The pretrained network that extracts features from pictures."""

    key = "backbone"
    shorthand = "name"
    paper = {"name": "vgg16.tv_in1k", "layer": "fc6"}

    name: str = Field("vit_base_patch14_dinov2.lvd142m", description="A timm model, from the Hugging Face hub.")
    weights: str | None = Field(
        None, description="A weights file in the city's folder, to load instead of the hub's weights."
    )
    layer: Literal["last", "fc6"] = Field(
        "last", description="The layer that outputs the features. With fc6, VGG's FC7 is trained as part of the head."
    )
    device: str = Field(
        "auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="cpu, cuda, cuda:N, or mps for Apple's GPU. auto selects an NVIDIA GPU if one is usable.",
    )
