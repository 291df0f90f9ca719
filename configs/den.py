"""python train.py --config configs/den.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["den"]()
