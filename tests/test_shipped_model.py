"""The committed weights, with the trunk from the hub."""

import re

import numpy as np
import pytest
from PIL import Image
from skimage.data import stereo_motorcycle

import fdde
from fdde import model_file
from fdde.cli import main
from fdde.presets import dinov2

pytestmark = [pytest.mark.hub, pytest.mark.xdist_group("shipped")]


def test_the_file_is_small_and_is_the_presets():
    model, preset = model_file.read(), dinov2()
    assert model_file.SHIPPED.stat().st_size <= 16e6
    assert model.config.network == preset.network
    for quality, combination in model.combinations.items():
        assert combination.candidates == preset.fdc.candidates(quality)


def test_the_demo_scores_a_real_photo(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    assert float(re.search(r"AbsRel ([\d.]+)", capsys.readouterr().out)[1]) < 0.25
    assert Image.open(tmp_path / "motorcycle.jpg").width == 3 * 741


def test_a_centre_crop_with_its_focal_length_agrees_with_the_whole_photo():
    photo, centre = stereo_motorcycle()[0], np.s_[62:438, 92:649]
    whole, crop = (fdde.predict(each, focal_px=995).depth for each in (photo, photo[centre]))
    assert np.median(crop / whole[centre]) == pytest.approx(1, abs=0.1)


def test_with_no_network_a_cached_trunk_loads_and_an_uncached_one_says_what_to_do(tmp_path, monkeypatch):
    model_file.read()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert model_file.read().config.trunk_source.repository == "facebook/dinov2-small"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(fdde.FddeError, match="Connect to the network once"):
        model_file.read()
