"""Photos, as cameras and editors save them, to upright 8-bit RGB."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fdde.errors import FddeError

pillow_heif.register_heif_opener()

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF", "BMP", "PPM")
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".hif", ".bmp"}
    | {".ppm"}
)
MAX_MEGAPIXELS = 128
_TOO_LARGE = f"larger than the limit of {MAX_MEGAPIXELS} megapixels; shrink it first"
_FLOAT_SLACK = 0.05  # cubic resizing overshoots 0..1 a little

Pixels = UInt8[np.ndarray, "height width 3"]


@dataclass(frozen=True)
class Photo:
    pixels: UInt8[np.ndarray, "height width 3"]  # upright
    focal_35mm: float | None  # EXIF's 35 mm equivalent focal length


def read_photo(path: str | os.PathLike[str]) -> Photo:
    """Read a photo the way a viewer shows it. An animation gives its first frame."""
    with open_image(Path(path)) as image:
        focal = None
        with suppress(Exception):  # viewers show a photo whose tags are damaged
            # Focal-plane tags go stale when a photo is resized; the 35 mm equivalent does not.
            focal = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        image.load()
        with suppress(Exception):  # it turns the pixels first, and can then fail to write the tags back
            ImageOps.exif_transpose(image, in_place=True)
        return Photo(_rgb_pixels(image), float(focal) if isinstance(focal, Real) and float(focal) > 0 else None)


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image of an allowed size. Whatever goes wrong in decoding it becomes one line with its name."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            check_size(image.height, image.width)
            yield image
    except Image.DecompressionBombError as error:
        raise FddeError(f"{path}: {_TOO_LARGE}") from error
    except UnidentifiedImageError as error:
        raise FddeError(f"{path}: not an image, or a variant that Pillow cannot read; save it as PNG") from error
    except FddeError as error:
        raise FddeError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # decoders report damage as OSError, SyntaxError, EOFError, struct.error and more
        reason = getattr(error, "strerror", None) or f"damaged image ({' '.join(str(error).split())})"
        raise FddeError(f"{path}: {reason}") from error


def check_size(height: int, width: int) -> None:
    if height * width > MAX_MEGAPIXELS * 10**6:
        raise FddeError(f"{width}x{height} is {_TOO_LARGE}")


def as_rgb(array: ArrayLike) -> UInt8[np.ndarray, "height width 3"]:
    """Check a caller's RGB image, uint8 or floats in 0..1, and return it as uint8."""
    pixels = np.asarray(array)
    if pixels.ndim != 3 or pixels.shape[-1] != 3 or pixels.size == 0:
        raise FddeError(f"an image must be RGB with shape (height, width, 3), not {pixels.shape}")
    check_size(*pixels.shape[:2])
    if pixels.dtype == np.uint8:
        return np.ascontiguousarray(pixels)
    if pixels.dtype.kind != "f":
        raise FddeError(f"an image must be uint8 or floats in 0..1, not {pixels.dtype}")
    low, high = float(pixels.min()), float(pixels.max())
    if not -_FLOAT_SLACK <= low <= high <= 1 + _FLOAT_SLACK:
        raise FddeError(f"a float image must be finite and in 0..1, but this one spans {low:.4g} to {high:.4g}")
    return np.rint(np.clip(pixels, 0, 1, dtype=np.float32) * 255).astype(np.uint8, order="C")


def _rgb_pixels(image: Image.Image) -> UInt8[np.ndarray, "height width 3"]:
    if image.mode == "F":
        return as_rgb(np.dstack([np.asarray(image)] * 3))
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16-bit grey to white
        image = Image.fromarray((np.clip(np.asarray(image), 0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # what lies under a transparent pixel is arbitrary, so show it on white
        overlay = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(overlay, mask=overlay)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))
