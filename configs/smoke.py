"""python train.py --config configs/smoke.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["smoke"]()
