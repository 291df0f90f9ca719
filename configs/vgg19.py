"""python train.py --config configs/vgg19.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["vgg19"]()
