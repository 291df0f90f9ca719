"""Writes tiny photos and depth maps."""

import numpy as np
from PIL import Image


def write_pair(folder, stem, depth=2000, size=(16, 12), depth_size=None):
    """Write `folder`/rgb/`stem`.png and its 16-bit `folder`/depth/`stem`.png, each of one value."""
    for name in ("rgb", "depth"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (10, 20, 30)).save(folder / "rgb" / f"{stem}.png")
    Image.fromarray(np.full((depth_size or size)[::-1], depth, np.uint16)).save(folder / "depth" / f"{stem}.png")
