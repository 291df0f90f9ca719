"""Listing the folders of a data set in one order on every system."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from fdde.data.sources.source import Split
from fdde.errors import FddeError

_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}
_TEST_FOLDERS = ("test", "val", "validation")


def entries(folder: Path) -> list[Path]:
    """The folder's files and folders, 2 before 10, less those that are hidden or left by an operating system."""
    try:
        paths = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise FddeError(f"Cannot list {folder}: {error.strerror}.") from error
    return sorted((path for path in paths if path.name.lower() not in _LITTER), key=_counting_order)


def files_with_suffix(folder: Path, suffixes: Collection[str]) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes]


def subfolders(folder: Path) -> dict[str, Path]:
    """By lower-case name."""
    return {path.name.lower(): path for path in entries(folder) if path.is_dir()}


def walk(folder: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The folder and all below it. Follows links, but not in circles."""
    real = folder.resolve()
    if real not in ancestors:
        yield folder
        for path in entries(folder):
            if path.is_dir():
                yield from walk(path, ancestors | {real})


def split_folders(root: Path) -> dict[Split, Path]:
    """The root's train/ and its test/ (or else val/). Empty unless it has both."""
    folders = subfolders(root)
    tests = [folders[name] for name in _TEST_FOLDERS if name in folders]
    return {"train": folders["train"], "test": tests[0]} if tests and "train" in folders else {}


def _counting_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], path.name
