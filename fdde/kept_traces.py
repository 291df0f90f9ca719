"""Traced programs, kept on disk for the commands. JAX finds a compiled one only after tracing, which takes a second.

A caller's own program gets plain `jit`: the key here cannot see its meshes, contexts or patches.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import flax
import jax

from fdde import caches
from fdde.files.atomic import atomic_path

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
# Taken now, since an upgrade may replace the files under a running process.
_SOFTWARE = jax.__version__, flax.__version__, hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).digest()


def call_kept(function: Callable[..., Any], *arguments: Any, **static: Any) -> Any:
    """`function(*arguments, **static)` on one device, for a jitted function of this package that returns a tuple."""
    folder = caches.trace_folder
    if folder is None:
        return function(*arguments, **static)
    leaves, tree = jax.tree.flatten(arguments)
    return _program(folder, function, tree, tuple(map(jax.typeof, leaves)), **static)(*leaves)


@lru_cache(64)
def _program(folder: Path, function: Callable[..., Any], tree: Any, types: tuple, **static: Any) -> Callable[..., Any]:
    facts = _SOFTWARE, jax.default_backend(), jax.config.values, function.__name__, tree, types, static
    path = folder / f"fdde-trace-{hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]}"
    digest = contents = b""
    with suppress(OSError):
        digest, _, contents = path.read_bytes().partition(b"\n")
    if digest != _digest(contents):
        flat = jax.jit(lambda *leaves: function(*tree.unflatten(leaves), **static))
        contents = bytes(jax.export.export(flat)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in types)).serialize())
        with suppress(OSError), atomic_path(path) as temporary:  # a cache that cannot be written only costs time
            temporary.write_bytes(_digest(contents) + b"\n" + contents)
    # A new trace goes through its bytes too, so that this run and later ones find one compiled program.
    return jax.jit(jax.export.deserialize(bytearray(contents)).call)


def _digest(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
