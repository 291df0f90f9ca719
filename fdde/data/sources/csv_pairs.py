"""A CSV with one photo and its depth map a row, as people and spreadsheets write it."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Literal

from fdde.data.example import Frame
from fdde.data.sources.file_pair import PairReaders
from fdde.data.sources.source import Request
from fdde.errors import FddeError
from fdde.files.depth_maps import DEPTH_SUFFIXES
from fdde.files.images import PHOTO_SUFFIXES
from fdde.files.tables import Row, read_rows

_ACCENT_FORMS: tuple[Literal["NFC", "NFD"], ...] = ("NFC", "NFD")
_FILE_WORDS = "(image|img|map|file|path|name)*s?"
_HEADINGS = {  # matched against a heading's letters alone
    "rgb": re.compile(f"(rgb|photo|image|img|colou?r){_FILE_WORDS}"),
    "depth": re.compile(f"depth{_FILE_WORDS}"),
    "scene": re.compile("scene(name|id)?"),
    "focal_px": re.compile("fx|focal(length)?(px|pixels)?"),
}


@dataclass(frozen=True)
class _Pair:
    photo: Path
    depth: Path
    scene: str
    focal_px: float | None


def recognises(data: str) -> bool:
    return Path(data).suffix.lower() in {".csv", ".tsv", ".txt"} and Path(data).is_file()


def has_test_split(data: str) -> bool:
    return False


def open_frames(data: str, request: Request) -> list[Frame]:
    path = Path(data)
    columns, rows = _table(path)
    pairs: dict[Path, _Pair] = {}
    for line, cells in rows:
        try:
            pair = _pair(path.parent, {name: cells[at] for name, at in columns.items() if at < len(cells)})
            if pairs.setdefault(pair.photo.with_suffix(""), pair) is not pair:
                raise FddeError(f"an earlier row has a photo with the same name as {pair.photo}. Keep one of them.")
        except FddeError as error:
            raise FddeError(f"{path}, line {line}: {error}") from error
    if not pairs:
        raise FddeError(f"{path} lists no pairs. It needs the heading `rgb,depth`, then two file paths a row.")
    root = os.path.commonpath([name.parent for name in pairs])
    readers = PairReaders(request.depth_units_per_metre)
    return [
        Frame(
            name.relative_to(root).as_posix(),
            pair.scene or name.parent.relative_to(root).as_posix(),
            readers.reader(pair.photo, pair.depth, pair.focal_px),
        )
        for name, pair in pairs.items()
    ]


def _table(path: Path) -> tuple[dict[str, int], list[Row]]:
    """Each known column's position, and the rows of data. Without a heading, the photo comes first."""
    rows = read_rows(path, _is_file_name)
    start = next((at for at, (_, cells) in enumerate(rows) if any(map(_is_file_name, cells))), len(rows))
    for line, cells in reversed(rows[:start]):  # a title may stand above the heading
        columns = _columns(cells, f"{path}, line {line}")
        if "rgb" in columns and "depth" in columns:
            return columns, [row for row in rows if row[0] > line and row[1] != cells]
    return {"rgb": 0, "depth": 1}, rows[start:]


def _is_file_name(cell: str) -> bool:
    return PurePath(cell).suffix.lower() in PHOTO_SUFFIXES | DEPTH_SUFFIXES


def _columns(headings: list[str], where: str) -> dict[str, int]:
    columns: dict[str, int] = {}
    for at, heading in enumerate(headings):
        for name, pattern in _HEADINGS.items():
            if pattern.fullmatch(re.sub("[^a-z]", "", heading.lower())) and columns.setdefault(name, at) != at:
                raise FddeError(f"{where}: both {headings[columns[name]]!r} and {heading!r} mean {name}. Keep one.")
    return columns


def _pair(folder: Path, cells: dict[str, str]) -> _Pair:
    photo = _file(folder, cells.get("rgb", ""), "photo", PHOTO_SUFFIXES)
    depth = _file(folder, cells.get("depth", ""), "depth map", DEPTH_SUFFIXES)
    return _Pair(photo, depth, cells.get("scene", ""), _focal_px(cells.get("focal_px", "")))


def _file(folder: Path, cell: str, kind: str, suffixes: frozenset[str]) -> Path:
    path = Path(os.path.abspath(folder / cell.replace("\\", "/")))  # noqa: PTH100  (links keep their own names)
    if not cell or path.suffix.lower() not in suffixes:
        raise FddeError(f"expected the path of a {kind} ({' '.join(sorted(suffixes))}), found {cell!r}.")
    # macOS spells an accented letter with two characters and other systems with one, and a list may come from either.
    for spelling in (str(path), *(unicodedata.normalize(form, str(path)) for form in _ACCENT_FORMS)):
        if os.path.isfile(spelling):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
            return Path(spelling)
    hint = "" if cell.isascii() else " If the name looks garbled, save the list as CSV UTF-8."
    raise FddeError(f"{path} does not exist. A relative path starts at the list's folder.{hint}")


def _focal_px(cell: str) -> float | None:
    if not cell:
        return None
    # Reading 1,050 as 1.05 is safe: a focal length that short is refused with its photo.
    if not re.fullmatch(r"\d+([.,]\d*)?([eE][+-]?\d+)?", cell):
        raise FddeError(f"focal_px is {cell!r}. Write a plain number of pixels such as 1050.5, or leave it empty.")
    return float(cell.replace(",", "."))
