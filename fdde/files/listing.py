"""Listing a folder in one order on every system."""

import re
from collections.abc import Collection
from pathlib import Path

from fdde.errors import FddeError

_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def entries(folder: Path) -> list[Path]:
    """The folder's files and folders, 2 before 10, less those that are hidden or left by an operating system."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise FddeError(f"Cannot list {folder}: {error.strerror}.") from error
    return sorted((path for path in paths if path.name.lower() not in _LITTER), key=_counting_order)


def files_with_suffix(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes]


def _counting_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path.name
