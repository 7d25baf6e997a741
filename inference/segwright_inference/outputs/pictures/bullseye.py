"""A polar map as a bullseye."""

import numpy as np
from PIL import Image, ImageDraw

from segwright_inference.measurements.analysis import PolarMap
from segwright_inference.outputs.pictures.text import GREY, WHITE, font

SIZE_PX, RADIUS_PX = 400, 140
LOW, HIGH = np.array([16, 48, 96]), np.array([250, 225, 90])


def draw_bullseye(polar_map: PolarMap) -> Image.Image:
    picture = Image.new("RGB", (SIZE_PX, SIZE_PX))
    pen, centre = ImageDraw.Draw(picture), np.array([SIZE_PX / 2, SIZE_PX / 2 + 16])
    pen.text((centre[0], 12), f"{polar_map.title}, {polar_map.unit}", WHITE, font(), anchor="mt")

    def point(radius_px: float, degrees: float) -> tuple[float, float]:
        turn = np.radians(degrees)
        return centre[0] - radius_px * np.sin(turn), centre[1] - radius_px * np.cos(turn)

    values, ring_px = iter(polar_map.values), RADIUS_PX / (len(polar_map.rings) + 0.6)
    for ring, count in enumerate(polar_map.rings):
        outer_px = RADIUS_PX - ring * ring_px
        for middle, value in zip(np.arange(count) * 360 / count, values, strict=False):
            arc = middle + np.linspace(-180, 180, 12) / count
            corners = [point(outer_px, x) for x in arc]
            corners += [point(outer_px - ring_px, x) for x in arc[::-1]]
            share = np.interp(value, polar_map.scale, (0, 1))
            pen.polygon(corners, tuple((LOW + share * (HIGH - LOW)).astype(int)), outline="black")
            text = f"{value:.0f}" if abs(polar_map.scale[1]) >= 100 else f"{value:.1f}"
            ink = "black" if share > 0.5 else "white"
            pen.text(point(outer_px - ring_px / 2, middle), text, ink, font(), anchor="mm")
    for quarter, (side, anchor) in enumerate(
        zip(polar_map.sides, ("md", "rm", "ma", "lm"), strict=True)
    ):
        pen.text(point(RADIUS_PX + 5, 90 * quarter), side, GREY, font(), anchor=anchor)
    return picture
