"""Grouping shuffled frames by their colours, where nothing else says which were filmed together.

Each frame of a recording is a near copy of the next, so joining the most similar frames first rebuilds the recording.
"""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float32, Int, UInt8
from scipy.cluster.hierarchy import DisjointSet

from fdde.data.example import Example
from fdde.data.reading import summarise_each

_BINS = (12, 12, 4)  # red against green, blue against green, brightness
_NEIGHBOURS = 32
_BLOCK = 256
# Dot products of whole-number vectors this long are exact in float32, so every machine finds the same groups.
_LENGTH = 4000


def group_by_appearance(readers: Sequence[Callable[[], Example]]) -> list[int]:
    """Each frame's group, named by the group's first frame. Reads every frame once."""
    count = len(readers)
    colours = np.empty((count, np.prod(_BINS)), np.float32)
    for index, row in enumerate(summarise_each(readers, lambda example: _colours(example.image), "Grouping frames")):
        colours[index] = row
    # Without a limit, frames of bare walls would chain all rooms into one group.
    largest = max(count // 50, min(count // 4, 30))
    groups = DisjointSet(range(count))
    for a, b in _similar_pairs(colours):
        if groups.subset_size(a) + groups.subset_size(b) <= largest:
            groups.merge(a, b)
    firsts: dict[int, int] = {}
    return [firsts.setdefault(groups[index], index) for index in range(count)]


def _colours(image: UInt8[np.ndarray, "height width 3"]) -> Float32[np.ndarray, " bins"]:
    """The square root of a colour histogram. Ratios of colours change little with the exposure."""
    border = len(image) // 24  # NYU's is white in every frame
    step = max(1, len(image) // 120)
    pixels = image[border : len(image) - border : step, border : image.shape[1] - border : step].reshape(-1, 3)
    red, green, blue = np.log(pixels.T + 8.0)
    points = np.tanh((red - green) / 0.6), np.tanh((blue - green) / 0.6), pixels.mean(axis=1)
    counts, _ = np.histogramdd(points, _BINS, [(-1, 1), (-1, 1), (0, 256)])
    return np.sqrt(counts.ravel() / len(pixels)).astype(np.float32)


def _similar_pairs(colours: Float32[np.ndarray, "frames bins"]) -> Int[np.ndarray, "pairs 2"]:
    """Each frame with its nearest neighbours, the most similar pair first. Overwrites `colours`."""
    count, neighbours = len(colours), min(_NEIGHBOURS + 1, len(colours))
    colours -= colours.mean(axis=0)
    colours *= _LENGTH / np.maximum(np.linalg.norm(colours, axis=1, keepdims=True), 1e-6)
    np.rint(colours, out=colours)
    nearest = np.empty((count, neighbours), np.int64)
    for start in range(0, count, _BLOCK):
        similarity = (colours[start : start + _BLOCK] @ colours.T).astype(np.int64)
        ranks = np.arange(count) - similarity * count  # the neighbour's number breaks ties, and `% count` recovers it
        nearest[start : start + _BLOCK] = np.partition(ranks, neighbours - 1)[:, :neighbours]
    order = np.argsort(nearest, axis=None, kind="stable")
    return np.stack([order // neighbours, nearest.ravel()[order] % count], axis=1)
