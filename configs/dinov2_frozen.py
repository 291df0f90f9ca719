"""A head on a frozen trunk, for quick comparisons: fdde ablate --networks configs/dinov2_frozen.py --data nyu"""

from fdde.config import Config
from fdde.presets import PRESETS


def get_config() -> Config:
    return PRESETS["dinov2_frozen"]()
