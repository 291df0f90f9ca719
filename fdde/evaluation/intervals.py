"""How sure a difference between two methods is."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from fdde.config import Protocol
from fdde.evaluation.metrics import score_columns

_DRAWS = 4000
_Sums = Float64[np.ndarray, "images 8"]


def paired_difference(
    sums: _Sums, baseline: _Sums, scenes: Sequence[str], protocol: Protocol
) -> Float64[np.ndarray, "3 7"]:
    """Each score's change from the baseline on the same images, and the two ends of its 95% interval.

    The bootstrap draws whole scenes, because one room's images share their errors. A single scene has no interval.
    """
    scored = sums[:, 0] > 0
    names, scene_of = np.unique(np.array(scenes)[scored], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _DRAWS)
    counts = np.vstack([np.ones(len(names)), draws])[:, scene_of]
    changes = score_columns(sums[scored], counts, protocol) - score_columns(baseline[scored], counts, protocol)
    ends = np.percentile(changes[1:], [2.5, 97.5], axis=0) if len(names) > 1 else np.full((2, 7), np.nan)
    return np.vstack([changes[0], ends])
