"""The formats that a result is saved in. Light enough to import for a command's help."""

from collections.abc import Iterable

from fdde.errors import FddeError

ENDINGS = {
    "png": ".png",
    "npy": ".npy",
    "preview": ".preview.jpg",
    "ply": ".ply",
    "uncertainty": ".uncertainty.npy",
}
DEFAULT_FORMATS = ("png", "preview")


def checked_formats(formats: str | Iterable[str]) -> tuple[str, ...]:
    """The formats once each, in a fixed order."""
    asked = {formats} if isinstance(formats, str) else set(formats)
    if not asked or asked - ENDINGS.keys():
        raise FddeError(f"formats must be one or more of {', '.join(ENDINGS)}, not {sorted(asked)}")
    return tuple(name for name in ENDINGS if name in asked)
