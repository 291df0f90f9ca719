"""A head on a frozen trunk, for quick comparisons: fdde ablate --networks configs/resnet50_frozen.py --data nyu"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["resnet50_frozen"]()
