"""What a data source is asked, and what it must offer."""

from dataclasses import dataclass
from typing import Literal, Protocol

from fdde.data.example import Frame

Split = Literal["train", "test"]
DepthKind = Literal["inpainted", "raw"]


@dataclass(frozen=True)
class Request:
    split: Split
    depth: DepthKind
    depth_units_per_metre: float | None


class Source(Protocol):
    """A module of this package. `data` is what the user typed: a name or a path."""

    def recognises(self, data: str) -> bool: ...

    def has_test_split(self, data: str) -> bool: ...

    def open_frames(self, data: str, request: Request) -> list[Frame]: ...
