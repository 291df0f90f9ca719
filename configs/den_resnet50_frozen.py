"""A head on a frozen trunk, for quick comparisons: fdde ablate --networks configs/den_resnet50_frozen.py --data nyu"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["den_resnet50_frozen"]()
