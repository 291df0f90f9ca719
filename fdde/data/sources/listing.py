"""The folders of a data set."""

from collections.abc import Iterator
from pathlib import Path

from fdde.data.sources.source import Split
from fdde.files.listing import entries

_TEST_FOLDERS = ("test", "val", "validation")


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


def other_splits(root: Path, split: Split) -> set[Path]:
    """Every part of a divided root but this split's, so a val/ beside a test/ is in neither."""
    parts = split_folders(root)
    if not parts:
        return set()
    return {path for name, path in subfolders(root).items() if name in ("train", *_TEST_FOLDERS)} - {parts[split]}
