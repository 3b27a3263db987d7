"""Procedural drawings that serve as pictures of the synthetic places."""

import random

from PIL import Image, ImageDraw

_WIDTH, _HEIGHT, _HORIZON_Y = 384, 288, 190


def draw_place(category: str, seed: str) -> Image.Image:
    """Return a drawing of a place of `category`, with random details determined by `seed`."""
    rng = random.Random(seed)
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), (rng.randint(150, 200), rng.randint(195, 220), 240))
    canvas = ImageDraw.Draw(picture)
    ground_colour = {"quay": "#2b6ca3", "museum": "#b9b2a5"}.get(category, "#5c9a4c")
    canvas.rectangle((0, _HORIZON_Y, _WIDTH, _HEIGHT), ground_colour)
    left_x = rng.randint(30, 90)
    if category == "castle":
        for x in range(left_x, left_x + 240, 60):
            top_y = rng.randint(60, 130)
            canvas.rectangle((x, top_y, x + 60, _HORIZON_Y + 20), "#8a8580", "#5f5b57")
            for merlon_offset_x in (0, 24, 48):
                canvas.rectangle((x + merlon_offset_x, top_y - 12, x + merlon_offset_x + 12, top_y), "#8a8580")
            canvas.rectangle((x + 26, top_y + 24, x + 34, top_y + 46), "#33302d")
    elif category == "museum":
        canvas.polygon([(left_x, 110), (left_x + 125, rng.randint(45, 70)), (left_x + 250, 110)], "#e8e0cf", "#8d8574")
        canvas.rectangle((left_x + 8, 110, left_x + 242, _HORIZON_Y + 20), "#6d675c")
        for x in range(left_x + 8, left_x + 240, 36):
            canvas.rectangle((x, 110, x + 18, _HORIZON_Y + 20), "#f3ecdc")
    else:
        for _ in range(rng.randint(4, 7)):
            x, y = rng.randint(20, _WIDTH - 20), rng.randint(_HORIZON_Y + 5, _HEIGHT - 25)
            canvas.line((x, y, x, y - 70), "#5b4026", 5)
            if category == "garden":
                canvas.ellipse((x - 35, y - 115, x + 35, y - 45), (rng.randint(30, 90), rng.randint(110, 160), 60))
            else:
                canvas.polygon([(x + 4, y - 70), (x + 40, y - 8), (x + 4, y - 8)], "white")
                canvas.polygon([(x - 32, y), (x + 44, y), (x + 32, y + 14), (x - 22, y + 14)], "#a8362d")
    return picture
