"""Depth as colour, with a scale bar in metres."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw, ImageFont

from fdde.errors import FddeError
from fdde.files.atomic import atomic_path

_PALETTE = cv2.applyColorMap(np.arange(256, dtype=np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[::-1, ::-1]
_SHORTEST_WIDTH, _LONGEST_SIDE = 320, 2048
_NARROWEST_RANGE = 1.1  # far / near; a flat wall's noise should not fill the palette


def depth_range(depth: Float[np.ndarray, "height width"]) -> tuple[float, float]:
    """The 1st and 99th percentiles of the known depth."""
    step = max(1, math.isqrt(depth.size // 2**16))
    sample = depth[::step, ::step]
    known = sample[np.isfinite(sample) & (sample > 0)]
    near, far = np.percentile(known, [1, 99]) if known.size else (1.0, 10.0)
    return float(near), float(far)


def fitted_range(depths: Iterable[Float[np.ndarray, "height width"]]) -> tuple[float, float]:
    """One near and far end for colouring all of these maps."""
    nears, fars = zip(*map(depth_range, depths), strict=True)
    return min(nears), max(*fars, min(nears) * _NARROWEST_RANGE)


def check_colour_range(near: float, far: float) -> None:
    if not 0 < near < far < math.inf:
        raise FddeError(f"a colour range needs 0 < near < far, not {near:g} to {far:g}")


def colourise(depth: Float[np.ndarray, "height width"], near: float, far: float) -> UInt8[np.ndarray, "height width 3"]:
    """Red at `near` to blue at `far`, evenly in log depth so that near things keep their detail. Holes are black."""
    check_colour_range(near, far)
    known = np.isfinite(depth) & (depth > 0)
    share = np.log(np.where(known, depth, near).clip(near, far) / near) / math.log(far / near)
    colours = _PALETTE[np.rint(share * 255).astype(np.uint8)]
    colours[~known] = 0
    return colours


def scale_bar(width: int, near: float, far: float) -> UInt8[np.ndarray, "rows width 3"]:
    """A strip that says how many metres each of `colourise`'s colours is."""
    return labelled_bar(width, partial(np.geomspace, near, far), lambda metres: colourise(metres, near, far))


def labelled_bar(
    width: int, steps: Callable[[int], np.ndarray], colours: Callable[[np.ndarray], np.ndarray]
) -> UInt8[np.ndarray, "rows width 3"]:
    """`steps` gives so many values in metres from one end to the other, and `colours` colours a map of them."""
    text_size = max(10, width // 45)
    margin, font = 2 * text_size, ImageFont.load_default(text_size)
    top, bottom, length = text_size // 2, text_size * 3 // 2, width - 2 * margin
    bar = Image.new("RGB", (width, 3 * text_size + 2), "white")
    ramp = colours(np.tile(steps(length), (bottom - top, 1)))
    bar.paste(Image.fromarray(ramp), (margin, top))
    draw = ImageDraw.Draw(bar)
    ticks = 5 if width >= 240 else 3
    for x, metres in zip(np.linspace(margin, margin + length - 1, ticks), steps(ticks), strict=True):
        draw.line([(x, bottom), (x, bottom + text_size // 4)], "black", max(1, text_size // 12))
        label = f"{metres:.{2 if metres < 10 else 1 if metres < 100 else 0}f} m"
        draw.text((x, bottom + text_size // 4), label, "black", font, anchor="ma")
    return np.asarray(bar)


def preview(
    depth: Float[np.ndarray, "height width"], colour_range: tuple[float, float] | None = None
) -> UInt8[np.ndarray, "rows columns 3"]:
    """Coloured depth above its scale bar, at a size for looking at."""
    near, far = colour_range or fitted_range([depth])
    height, width = depth.shape
    zoom = min(max(1, _SHORTEST_WIDTH / width), _LONGEST_SIDE / max(height, width))
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    # Averaging would invent depths around holes.
    colours = colourise(cv2.resize(np.asarray(depth, np.float32), size, interpolation=cv2.INTER_NEAREST), near, far)
    colours = np.pad(colours, [(0, 0), (0, max(0, _SHORTEST_WIDTH - size[0])), (0, 0)], constant_values=255)
    return np.vstack([colours, scale_bar(colours.shape[1], near, far)])


def write_preview(
    path: str | os.PathLike[str],
    depth: Float[np.ndarray, "height width"],
    colour_range: tuple[float, float] | None = None,
) -> None:
    """Write `preview` in the image format that the suffix names."""
    with atomic_path(path) as temporary:
        Image.fromarray(preview(depth, colour_range)).save(temporary, quality=90)
