"""A boundary score, after Depth Pro's (Bochkovskii et al. 2024), with a tolerance for a sensor's misplaced edges."""

import cv2
import numpy as np

_JUMPS = (0.05, 0.10, 0.15, 0.20, 0.25)
_TOLERANCE = np.ones((5, 5), np.uint8)  # two pixels each way


def boundary_f1(depth: np.ndarray, truth: np.ndarray) -> float:
    """A boundary is a jump in depth between pixels two apart, with its direction. Blurred edges have none."""
    scores = []
    for jump in _JUMPS:
        found, true = (np.dstack(_boundaries(each, truth > 0, jump)) for each in (depth, truth))
        precision = (found & cv2.dilate(true, _TOLERANCE)).sum() / max(found.sum(), 1)
        recall = (true & cv2.dilate(found, _TOLERANCE)).sum() / max(true.sum(), 1)
        scores.append(2 * precision * recall / max(precision + recall, 1e-9))
    return float(np.mean(scores))


def _boundaries(depth: np.ndarray, known: np.ndarray, jump: float) -> list[np.ndarray]:
    pairs = (np.s_[2:, 1:-1], np.s_[:-2, 1:-1]), (np.s_[1:-1, 2:], np.s_[1:-1, :-2])
    return [
        np.uint8((depth[a] > (1 + jump) * depth[b]) & known[a] & known[b])
        for pair in pairs
        for a, b in (pair, pair[::-1])
    ]
