"""Depth files that keep their metres: 16-bit PNG and TIFF, float TIFF and NumPy arrays."""

import math
import os
from pathlib import Path

import numpy as np
from jaxtyping import Float, Float32
from PIL import Image, PngImagePlugin

from fdde.errors import FddeError
from fdde.files.atomic import atomic_path
from fdde.files.images import open_image

DEPTH_SUFFIXES = frozenset({".png", ".tif", ".tiff", ".npy"})
UNIT_KEY = "depth_units_per_metre"  # the PNG text chunk; camera.json uses the same name
_PNG_UNITS = (1000, 100, 10, 1)
_PNG_LARGEST = 65534  # 65535 means "saturated" to sensors, and to read_depth
_NEAREST_SCENE_M = 0.02


def read_depth(path: str | os.PathLike[str], units_per_metre: float | None = None) -> Float32[np.ndarray, "h w"]:
    """Read depth in metres, with 0 for every hole: 0, negative, NaN, infinite or a saturated integer.

    A unit recorded in the file wins over `units_per_metre`, which describes a whole folder. With neither, integers
    are millimetres and floats are metres. Floats are also metres where the folder's unit would put the scene under
    2 cm away: they were converted from the sensor's integers, and its camera.json was kept.
    """
    path = Path(path)
    values, recorded_unit = (_read_array(path), None) if path.suffix.lower() == ".npy" else _read_picture(path)
    if values.ndim == 3 and values.shape[-1] == 1:
        values = values[..., 0]
    elif values.ndim == 3 and values.shape[0] == 1:
        values = values[0]
    if values.ndim != 2 or values.size == 0 or values.dtype.kind not in "iuf":
        raise FddeError(f"{path}: depth must be numbers of shape (height, width), not {values.dtype} {values.shape}")
    if values.dtype.itemsize == 1:
        raise FddeError(f"{path}: an 8-bit picture of depth holds no metres; use the 16-bit or float original")

    known = np.isfinite(values) & (values > 0)
    if values.dtype.kind == "f":
        unit = units_per_metre or 1.0
        if unit > 1 and known.any() and float(np.median(values[known])) / unit < _NEAREST_SCENE_M:
            unit = 1.0
    else:
        unit = recorded_unit or units_per_metre or 1000.0
        known &= (values != np.iinfo(values.dtype).max) & (values != np.uint16(65535))
    with np.errstate(over="ignore"):
        metres = np.where(known, values, 0).astype(np.float32) / np.float32(unit)
    return np.nan_to_num(metres, posinf=0, copy=False)


def write_depth_png(path: str | os.PathLike[str], depth: Float[np.ndarray, "h w"]) -> int:
    """Write a 16-bit PNG, and return the units per metre that it records: 1000 unless the depth passes 65.5 m."""
    known = np.isfinite(depth) & (depth > 0)
    farthest = float(depth.max(where=known, initial=0))
    unit = next((unit for unit in _PNG_UNITS if farthest * unit <= _PNG_LARGEST), None)
    if unit is None:
        raise FddeError(f"{path}: {farthest:.0f} m is too far for a 16-bit PNG; use the npy format")
    counts = np.multiply(depth, unit, out=np.zeros(depth.shape, np.float32), where=known, dtype=np.float32)
    np.maximum(np.rint(counts, out=counts), known, out=counts)  # a very near point must not become a hole
    text = PngImagePlugin.PngInfo()
    text.add_text(UNIT_KEY, str(unit))
    with atomic_path(path) as temporary:
        Image.fromarray(counts.astype(np.uint16)).save(temporary, "PNG", pnginfo=text, compress_level=1)
    return unit


def write_depth_npy(path: str | os.PathLike[str], depth: Float[np.ndarray, "h w"]) -> None:
    """Write float32 metres."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.save(file, np.asarray(depth, np.float32))


def _read_array(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except OSError as error:
        raise FddeError(f"{path}: {error.strerror}") from error
    except (ValueError, MemoryError) as error:
        raise FddeError(f"{path}: not a whole .npy array of numbers") from error


def _read_picture(path: Path) -> tuple[np.ndarray, float | None]:
    with open_image(path) as image:
        if len(image.getbands()) > 1 or image.mode == "P":
            raise FddeError("an 8-bit colour picture of depth holds no metres; use the 16-bit or float original")
        values = np.asarray(image)
        if image.mode == "1":
            values = values.astype(np.uint8)
        unit = float(image.info[UNIT_KEY]) if UNIT_KEY in image.info else None
        if unit is not None and not 0 < unit < math.inf:
            raise FddeError(f"its recorded {UNIT_KEY} is {unit:g}, not a positive number")
        return values, unit
