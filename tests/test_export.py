import dataclasses
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from stored_files import STORED

import fdde
from fdde.cli import main

pytestmark = pytest.mark.xdist_group("export")

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 6, 8, 3), np.uint8).repeat(10, 1).repeat(10, 2)


def exported(path, model, *flags):
    assert main(["export", str(path), "--model", str(model), "--size", "60", "80", *flags]) == 0
    return path


@pytest.fixture(scope="module")
def fitted_model_file(tiny_model, tmp_path_factory):
    weights = np.random.default_rng(0).normal(1 / 3, 0.1, (3, 8)).astype(np.float32)
    best = dataclasses.replace(tiny_model.combinations["best"], estimator="regularised", weights=weights)
    path = tmp_path_factory.mktemp("fitted") / "model.safetensors"
    fdde.save(dataclasses.replace(tiny_model, combinations=tiny_model.combinations | {"best": best}), path)
    return path


def test_onnx_agrees_with_predict_fn_at_any_batch_size(fitted_model_file, tmp_path):
    path = exported(tmp_path / "depth.onnx", fitted_model_file, "--quality", "best", "--focal-px", "90")
    session, expected = (
        onnxruntime.InferenceSession(path),
        fdde.predict_fn(fdde.load(fitted_model_file), IMAGES, 90, quality="best"),
    )
    assert np.ptp(expected) > 0.03 * expected.mean()
    for batch in (1, 2):
        np.testing.assert_allclose(session.run(["depth"], {"images": IMAGES[:batch]})[0], expected[:batch], rtol=1e-3)


def test_den_with_the_papers_estimator_exports_for_float_images(tmp_path):
    path, images = (
        exported(tmp_path / "depth.ONNX", STORED / "den.safetensors", "--dtype", "float32"),
        np.float32(IMAGES / 255),
    )
    (depth,) = onnxruntime.InferenceSession(path).run(None, {"images": images})
    np.testing.assert_allclose(
        depth, fdde.predict_fn(fdde.load(STORED / "den.safetensors"), images), rtol=1e-3, atol=1e-4
    )


def test_a_conversion_that_gives_other_depth_is_refused(tiny_model_file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", lambda *_: [np.ones((1, 60, 80))])
    arguments = ["--model", str(tiny_model_file), "--size", "60", "80", "--quality", "fast"]
    assert main(["export", str(tmp_path / "depth.onnx"), *arguments]) == 1
    assert "differs from predict_fn" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_jax_artefact_runs_without_fdde(fitted_model_file, tmp_path):
    exported(tmp_path / "depth.jax", fitted_model_file, "--quality", "best")
    np.save(tmp_path / "images.npy", IMAGES)
    script = """
import sys
sys.modules["fdde"] = sys.modules["flax"] = None
import jax, numpy as np
np.save("depth.npy", jax.export.deserialize(bytearray(open("depth.jax", "rb").read())).call(np.load("images.npy")))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = fdde.predict_fn(fdde.load(fitted_model_file), IMAGES, quality="best")
    np.testing.assert_allclose(np.load(tmp_path / "depth.npy"), expected, rtol=1e-4)


@pytest.mark.parametrize(("flags", "message"), [("--size 0 80", "each side"), ("--focal-px 4.2", "not millimetres")])
def test_a_bad_size_or_focal_length_writes_nothing(tiny_model_file, tmp_path, flags, message, capsys):
    assert main(["export", str(tmp_path / "depth.onnx"), "--model", str(tiny_model_file), *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
