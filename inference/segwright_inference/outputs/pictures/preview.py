"""One picture of a result: slices with outlines, the measurements, and a cine's curves and maps."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from segwright_inference.outputs.phases import key_phases
from segwright_inference.outputs.pictures.bullseye import draw_bullseye
from segwright_inference.outputs.pictures.drawing import colour, draw_slice, grey_window
from segwright_inference.outputs.pictures.text import (
    AMBER,
    GREY,
    WHITE,
    Line,
    font,
    stacked,
    text_block,
)
from segwright_inference.result import Result
from segwright_inference.segmentation import Segmentation

TILES, TILE_PX = 4, 320
WIDTH_PX = TILES * TILE_PX
CURVES_PX = 240
MAX_LEGEND, MAX_FINDINGS = 12, 8
THUMBNAIL_PX = 160


def write_preview(segmentation: Segmentation, result: Result, folder: Path) -> None:
    draw_preview(segmentation, result).save(folder / "preview.png", compress_level=1)


def draw_preview(segmentation: Segmentation, result: Result) -> Image.Image:
    parts = [text_block(_lines(segmentation, result), WIDTH_PX), _slices(segmentation, result)]
    if all(isinstance(ml, list) and None not in ml for ml in result.volumes_ml.values()):
        parts.append(_curves(segmentation, result))
    if bullseyes := [np.asarray(draw_bullseye(each)) for each in result.polar_maps]:
        parts.append(Image.fromarray(np.hstack(bullseyes)))
    return stacked(parts)


def draw_thumbnail(segmentation: Segmentation, result: Result) -> Image.Image:
    return _slices(segmentation, result, THUMBNAIL_PX)


def heading(result: Result) -> list[Line]:
    """What every picture says: the model, its intended use, the quality and the warnings."""
    warnings = [(f"Warning: {warning.message}", AMBER) for warning in result.warnings]
    quality = (result.quality.text, AMBER if result.quality.review else WHITE)
    return [(f"Segwright {result.maker}. {result.intended_use}", WHITE), quality, *warnings]


def _lines(segmentation: Segmentation, result: Result) -> list[Line]:
    lines = heading(result)
    by_group = defaultdict(list)
    for each in sorted(result.measurements, key=lambda each: not each.headline):
        if each.value is not None:
            value = round(each.value, 2 if each.value < 10 else 1)
            by_group[each.section, each.group.title, AMBER if each.caveat else WHITE].append(
                f"{each.title} {value} {each.unit}".strip()
            )
    lines += [(f"{group}: {', '.join(texts)}", ink) for (_, group, ink), texts in by_group.items()]
    for group, sizes, text in result.findings(MAX_FINDINGS):
        numbers = ", ".join(f"{each.value:.3g} {each.unit}" for each in sizes)
        lines.append((f"{group.title}: {numbers}; {text}", WHITE))
    lines += [(f"Less firm: {caveat}", AMBER) for caveat in result.caveats]
    for place, (name, volume_ml) in enumerate(list(result.volumes_ml.items())[:MAX_LEGEND]):
        ink = colour(place) if place < len(segmentation.labels) else WHITE  # A region has no line.
        is_shown = isinstance(volume_ml, float) and not result.is_implausible
        lines.append((f"{name}: {volume_ml:.1f} ml" if is_shown else name, ink))
    return lines


def _slices(segmentation: Segmentation, result: Result, tile_px: int = TILE_PX) -> Image.Image:
    """A row for each key phase, of slices spread over the mask."""
    image, mask = segmentation.study.channels[0], segmentation.mask
    phases, window = key_phases(segmentation, result), grey_window(image)
    is_marked = np.moveaxis(mask.phases[phases[0].number], image.slice_axis, 0).any(axis=(1, 2))
    marked = np.flatnonzero(is_marked) if is_marked.any() else np.arange(is_marked.size)
    indices = dict.fromkeys(marked[((np.arange(TILES) + 0.5) * len(marked) / TILES).astype(int)])
    sheet = Image.new("RGB", (tile_px * TILES, tile_px * len(phases)))
    labels = segmentation.labels
    for row, phase in enumerate(phases):
        for column, index in enumerate(indices):
            tile = draw_slice(
                image, mask, labels, index, phase=phase.number, size_px=tile_px - 4, window=window
            )
            corner = (column * tile_px + 2, row * tile_px + 2)
            sheet.paste(tile, corner)
            caption = f" slice {index + 1}  {phase.title}"
            ImageDraw.Draw(sheet).text(
                corner, caption, WHITE, font(), stroke_width=1, stroke_fill=0
            )
    return sheet


def _curves(segmentation: Segmentation, result: Result) -> Image.Image:
    curves_ml = np.array([result.volumes_ml[label.name] for label in segmentation.labels])
    top_ml = max(curves_ml.max(), 1) * 1.05
    left, right, top, bottom = 80, WIDTH_PX - 60, 30, CURVES_PX - 34
    across = np.linspace(left, right, curves_ml.shape[1])
    chart = Image.new("RGB", (WIDTH_PX, CURVES_PX))
    pen = ImageDraw.Draw(chart)
    for share in (0, 0.5, 1):
        y = bottom + share * (top - bottom)
        pen.line([(left, y), (right, y)], (60, 60, 60))
        pen.text((left - 8, y), f"{share * top_ml:.0f} ml", GREY, font(), anchor="rm")
    for phase in key_phases(segmentation, result):
        x = across[phase.number]
        pen.line([(x, top), (x, bottom)], GREY)
        pen.text((x, top - 10), phase.title, WHITE, font(), anchor="ms")
    for number in range(0, len(across), -(-len(across) // 30)):
        pen.text((across[number], bottom + 8), str(number + 1), GREY, font(), anchor="mt")
    for place, curve_ml in enumerate(curves_ml):
        heights = bottom + curve_ml / top_ml * (top - bottom)
        pen.line(list(zip(across, heights, strict=True)), colour(place), width=3, joint="curve")
    return chart
