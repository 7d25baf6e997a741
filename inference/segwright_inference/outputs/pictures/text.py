"""Lines of text, and pictures put together."""

import textwrap
from functools import cache

from PIL import Image, ImageDraw, ImageFont

LINE_PX = 24
WHITE, GREY, AMBER = (235, 235, 235), (120, 120, 120), (255, 190, 60)

Line = tuple[str, tuple[int, int, int]]


def stacked(parts: list[Image.Image]) -> Image.Image:
    whole = Image.new("RGB", (max(p.width for p in parts), sum(p.height for p in parts)))
    top = 0
    for part in parts:
        whole.paste(part, ((whole.width - part.width) // 2, top))
        top += part.height
    return whole


def text_block(lines: list[Line], width_px: int) -> Image.Image:
    wrapped = [(row, fill) for text, fill in lines for row in textwrap.wrap(text, width_px // 9)]
    block = Image.new("RGB", (width_px, LINE_PX * len(wrapped) + 12))
    pen = ImageDraw.Draw(block)
    for row, (text, fill) in enumerate(wrapped):
        pen.text((10, 8 + row * LINE_PX), text, fill, font())
    return block


@cache
def font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(16)
