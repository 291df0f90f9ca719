import shutil

import numpy as np
import pytest
from stored_files import STORED, outputs, run_config

import fdde
from fdde.cli import main
from fdde.training.run import train


@pytest.mark.parametrize("name", ["dense", "den"])
def test_a_model_of_format_1_gives_the_depth_and_uncertainty_that_it_gave(name):
    recorded = np.load(STORED / "outputs.npz")[name]
    np.testing.assert_allclose(outputs(fdde.load(STORED / f"{name}.safetensors")), recorded, rtol=1e-3, equal_nan=False)


def test_a_damaged_checkpoint_is_named(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    for path in run.glob("checkpoints/3/default/**/d/*"):
        path.write_bytes(b"")
    with pytest.raises(fdde.FddeError, match="3; delete it"):
        train(run_config(run))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (b"", "not the record"),
        (b"[]", "not the record"),
        (b"\xff", "not the record"),
        (b'{"format_version": 9}', "newer"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(tmp_path, record, message, capsys):
    (tmp_path / "run.json").write_bytes(record)
    assert main(["train", "--config", str(tmp_path)]) == 1
    assert message in capsys.readouterr().err


def test_a_half_done_run_of_format_1_resumes_to_the_same_model(tmp_path, capsys):
    run = shutil.copytree(STORED / "run", tmp_path / "moved")
    assert main(["train", "--config", str(run)]) == 0
    model = fdde.load(run)
    assert "resuming from step 3 of 6" in capsys.readouterr().err
    np.testing.assert_allclose(outputs(model)[0], np.load(STORED / "outputs.npz")["dense"][0], rtol=5e-3)
