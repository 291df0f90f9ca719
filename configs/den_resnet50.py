"""python train.py --config configs/den_resnet50.py"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["den_resnet50"]()
