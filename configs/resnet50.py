"""python train.py --config configs/resnet50.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["resnet50"]()
