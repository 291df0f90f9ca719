"""The rows of the ablation: what each one adds, and which row it is compared with."""

from typing import NamedTuple, get_args

from fdde.config import Estimator

SWEEP = (2, 6, 10, 14, 18)
_ESTIMATOR_NAMES = {"paper": "FDC", "regularised": "regularised FDC", "mean": "mean"}


class Variant(NamedTuple):
    dbe: bool = False
    candidates: int = 1
    estimator: Estimator = "mean"
    ref: bool = False

    def __str__(self) -> str:
        combined = f"+{_ESTIMATOR_NAMES[self.estimator]}({self.candidates})" * (self.candidates > 1)
        return f"+DBE{combined}{'+REF' * self.ref}" if self.dbe else "plain"

    @property
    def baseline(self) -> "Variant | None":
        """The row without this one's last addition."""
        if self.ref:
            return self._replace(ref=False)
        if self.candidates > 1:
            return DBE
        return PLAIN if self.dbe else None


PLAIN, DBE = Variant(), Variant(dbe=True)
PAPER_ROWS = (PLAIN, DBE, Variant(True, 18, "paper"), Variant(True, 18, "paper", ref=True))
OTHER_ROWS = (Variant(True, 18, "mean"), Variant(True, 18, "regularised"), Variant(True, 18, "regularised", ref=True))
SWEEP_ROWS = tuple(Variant(True, count, estimator) for count in SWEEP for estimator in get_args(Estimator))
VARIANTS = tuple(dict.fromkeys(PAPER_ROWS + OTHER_ROWS + SWEEP_ROWS))
