"""CSV files as people and spreadsheets save them."""

import csv
import io
import math
from collections.abc import Callable
from pathlib import Path

import charset_normalizer

from fdde.errors import FddeError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # by preference: cells are too odd to rank as language
_DELIMITERS = ";\t|,"

Row = tuple[int, list[str]]  # its line, and its cells


def read_rows(path: Path, is_data: Callable[[str], bool]) -> list[Row]:
    """The rows that hold anything, split at the delimiter that gives the most cells for which `is_data` is true."""
    try:
        readings = charset_normalizer.from_path(path, cp_isolation=_ENCODINGS, threshold=math.inf)
        decoded = min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default=None)
        if decoded is None:
            raise FddeError(f"{path}: not text in a known encoding; save it as CSV UTF-8")
        tables = [_rows(str(decoded), delimiter) for delimiter in _DELIMITERS]
    except (OSError, csv.Error) as error:
        raise FddeError(f"{path}: {getattr(error, 'strerror', error)}") from error
    return max(tables, key=lambda rows: sum(is_data(cell) for _, cells in rows for cell in cells))


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells)]
