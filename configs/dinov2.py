"""python train.py --config configs/dinov2.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["dinov2"]()
