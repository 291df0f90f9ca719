"""Dividing a data set without reading it."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence

from fdde.data.example import Frame
from fdde.errors import FddeError


def place_of(frame: Frame) -> str:
    """The frame's scene, less NYU's letter for a take: bedroom_0001a and bedroom_0001b show one room."""
    return re.sub(r"(?<=_\d{4})[a-z]$", "", frame.scene)


def hold_out(frames: Sequence[Frame], share: float) -> tuple[list[Frame], list[Frame]]:
    """Training and validation frames, each in the given order and neither empty.

    Validation takes whole scenes that add up to about `share` of the frames. Of a single scene it takes the last
    frames, because neighbouring frames of a recording are near copies.
    """
    if not 0 < share < 1:
        raise FddeError(f"The share of frames to hold out must be above 0 and below 1, not {share}.")
    if len(frames) < 2:
        raise FddeError(f"Training needs at least 2 frames, to hold one out for validation; found {len(frames)}.")
    wanted = share * len(frames)
    sizes = Counter(map(place_of, frames))
    if len(sizes) == 1:
        count = min(max(round(wanted), 1), len(frames) - 1)
        return list(frames[:-count]), list(frames[-count:])
    held = _choose_scenes(sizes, wanted)
    return [f for f in frames if place_of(f) not in held], [f for f in frames if place_of(f) in held]


def _choose_scenes(sizes: Counter[str], wanted: float) -> set[str]:
    # Python's own hash differs between processes.
    shuffled = sorted(sizes, key=lambda scene: hashlib.sha256(scene.encode(errors="surrogatepass")).digest())
    held: set[str] = set()
    missing = wanted
    for scene in shuffled:
        brings_closer = abs(missing - sizes[scene]) < abs(missing)
        if brings_closer and len(held) + 1 < len(sizes):
            held.add(scene)
            missing -= sizes[scene]
    return held or {min(shuffled, key=sizes.__getitem__)}


def spread_subset(frames: Sequence[Frame], limit: int | None) -> list[Frame]:
    """At most `limit` frames: the middle one of each of that many equal stretches of the list."""
    if limit is None or limit >= len(frames):
        return list(frames)
    if limit < 1:
        raise FddeError(f"A limit on the number of frames must be at least 1, not {limit}.")
    return [frames[(2 * stretch + 1) * len(frames) // (2 * limit)] for stretch in range(limit)]
