import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest
from flax import struct

from fdde import kept_traces


@struct.dataclass
class Line:
    slope: np.ndarray
    offset: float = struct.field(pytree_node=False)


def test_a_trace_is_reused_only_for_the_same_program(tmp_path, monkeypatch):
    monkeypatch.setattr("fdde.caches.trace_folder", tmp_path)
    traced = []

    def function(line, x, *, power):
        traced.append(1)
        return ((line.slope * x + line.offset) ** power,)

    def in_a_new_process(line, size=1, power=1):
        kept_traces._program.cache_clear()
        traced.clear()
        return kept_traces.call_kept(function, line, np.ones(size, np.float32), power=power)[0].sum(), len(traced)

    line = Line(np.float32(2), 1.0)
    assert in_a_new_process(line) == (3, 1)
    assert in_a_new_process(dataclasses.replace(line, slope=np.float32(5))) == (6, 0)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert in_a_new_process(line) == (3, 1)
    assert in_a_new_process(dataclasses.replace(line, offset=2.0)) == (4, 1)
    assert in_a_new_process(line, size=2) == (6, 1)
    assert in_a_new_process(line, power=2) == (pytest.approx(9), 1)
    monkeypatch.setattr(kept_traces, "_SOFTWARE", "edited")
    assert in_a_new_process(line) == (3, 1)


def test_a_kept_program_loads_without_a_word(tmp_path):
    program = "from fdde.caches import keep_programs; keep_programs(); import jax; jax.numpy.ones(9).cumsum()"
    environment = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"} | {
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for _ in range(2):
        assert (
            subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stderr
            == b""
        )
        assert any(tmp_path.iterdir())
