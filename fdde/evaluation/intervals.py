"""How sure a difference between two methods is."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64
from scipy import stats

from fdde.config import Protocol
from fdde.evaluation.metrics import score_columns

_DRAWS = 4000
_Sums = Float64[np.ndarray, "images 8"]


def paired_difference(
    sums: _Sums, baseline: _Sums, scenes: Sequence[str], protocol: Protocol
) -> Float64[np.ndarray, "3 7"]:
    """Each score's change from the baseline on the same images, and the two ends of its 95% interval.

    The bootstrap draws whole scenes, because one room's images share their errors. Of a single scene it draws images.
    """
    scored = sums[:, 0] > 0
    group_of = np.unique(np.array(scenes)[scored], return_inverse=True)[1]
    group_of = group_of if group_of.any() else np.arange(len(group_of))
    groups = int(group_of.max()) + 1
    draws = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), _DRAWS)
    counts = np.vstack([np.ones(groups), draws])[:, group_of]
    changes = score_columns(sums[scored], counts, protocol) - score_columns(baseline[scored], counts, protocol)
    # Student's t, because the bootstrap's own percentiles are far too close together on a few scenes.
    reach = stats.t.ppf(0.975, groups - 1) * changes[1:].std(axis=0) * np.sqrt(groups / max(groups - 1, 1))
    return np.stack([changes[0], changes[0] - reach, changes[0] + reach])
