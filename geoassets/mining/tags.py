"""Filter out tags that describe the camera rather than the place."""

import polars as pl

_CAMERA_BRAND_PATTERN = (
    "canon|nikon|nikkor|olympus|pentax|fujifilm|panasonic|lumix|leica|tamron|zeiss|minolta|ricoh|hasselblad|kodak|"
    "ilford|gopro|powershot|iphone|samsung|huawei|sony|sigma|eos"
)
_BRAND_SUFFIX_PATTERN = (
    r"(?:eos|ef|af|alpha|dsc|dmc|dslr|nex|ilce|slt|cyber|coolpix|finepix|ixus|powershot|lumix|galaxy|rebel|kiss|hero|om|"
    r"portra|ektar|velvia|provia|lens|camera|digital|photo|o?graph|only|esia).*|[a-z]{0,4}[ -]?\d.*"
)
"""Suffixes that follow a brand in a camera tag. A wildcard would also match places like Canongate or Sony Center."""
_PHOTO_APP_PATTERN = "instagram|hipstamatic|vsco|lightroom|photoshop|photomatix|snapseed|flickr|foursquare|uploaded"
_PHOTOGRAPHY_TERM_PATTERN = (
    r"fuji(?:color|chrome)|dslr|hdr|raw|bw|b&w|lens|camera|film|geotag(ged)?|square ?(format)?|photos?|fotos?|"
    r"photography|picoftheday|photooftheday|insta(good|daily|mood|gramers)|nofilter|android|cameraphone|mobile|"
    r"earlybird|xproii|lofi|amaro|hefe|inkwell|walden|sutro|toaster|brannan|normal|"  # Instagram's filters
    r"explored?|"  # Flickr's showcase
    r"(?:[a-z]{0,2}|dsc[a-z]{0,2}|dmc[a-z]{0,2}|iso|img|nex|ilce|mark)[ -]?\d+[a-z]{0,2}|"  # Models and file names
    r".*\d ?mm\b.*|.*\dmmf.*|f/?\d.*|"  # Focal lengths and apertures
    r".*[:=].*"  # Flickr's machine tags, such as geo:lat=1
)


def is_place_tag(tag: pl.Expr) -> pl.Expr:
    """Return an expression that is false for cameras, lenses, apps, filters, machine tags and numbers."""
    pattern = (
        f"^(?:(?:{_CAMERA_BRAND_PATTERN})[ -]?(?:{_BRAND_SUFFIX_PATTERN})?"
        f"|(?:{_PHOTO_APP_PATTERN}).*|{_PHOTOGRAPHY_TERM_PATTERN})$"
    )
    return ~tag.str.contains(pattern) & tag.str.contains(r"\p{L}")


def drop_camera_tags(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the `rows` whose `tag` describes a place. Each distinct tag is tested once."""
    place_tags = rows.select(pl.col("tag").unique()).filter(is_place_tag(pl.col("tag")))
    return rows.join(place_tags, on="tag", how="semi", maintain_order="left")
