"""Files of format 1, which every later version must open. Run this once for each new format, into a new folder."""

import shutil
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import fdde
from fdde.config import Config, FdcConfig, LossConfig, NetworkConfig, Phase, paper_candidates
from fdde.data.sources import open_frames
from fdde.presets import smoke
from fdde.training.run import train
from fdde.training.run_folder import Checkpoints

STORED = Path(__file__).resolve().parent / "stored" / "format1"


def run_config(workdir):
    return Config(
        "synthetic",
        str(workdir),
        (Phase(6, ("adapters", "head"), 1e-2, "muon", average_share=0.8),),
        NetworkConfig("tiny_transformer", side=42, adapter_rank=2, adapted_layers=1, head_width=8),
        trunk_weights="random",
        loss=LossConfig("log"),
        batch_size=2,
        max_images=16,
        fdc=FdcConfig(best=paper_candidates(2)),
        test_quality=None,
        checkpoint_every=3,
    )


def outputs(model):
    photo = open_frames("synthetic", "test")[0].read().image
    return np.stack(fdde.predict_with_uncertainty(model, photo[None], 60.0))[:, 0, ::4, ::4]


def _record(scratch):
    real_save = Checkpoints.save

    def save(self, step, state):
        real_save(self, step, state)
        if step == 3:
            shutil.copytree(scratch / "run", STORED / "run", ignore=shutil.ignore_patterns("tensorboard", ".lock"))

    with mock.patch.object(Checkpoints, "save", save):
        train(run_config("run"))
    shutil.copy(scratch / "run/model.safetensors", STORED / "dense.safetensors")
    phases = tuple(replace(phase, steps=20) for phase in smoke().phases)
    den = train(
        replace(smoke(), phases=phases, fdc=FdcConfig(best=paper_candidates(1), estimator="paper"), test_quality=None)
    )
    # Rounded weights compress well in git.
    fdde.save(jax.tree.map(lambda x: np.round(x * 128) / 128, den), STORED / "den.safetensors")
    np.savez(
        STORED / "outputs.npz",
        **{name: outputs(fdde.load(STORED / f"{name}.safetensors")) for name in ("dense", "den")},
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _record(Path(folder))
