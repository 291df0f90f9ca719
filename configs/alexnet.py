"""python train.py --config configs/alexnet.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["alexnet"]()
