"""Combining candidates frequency by frequency, and saying how far to trust the result."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from jaxtyping import Complex, Float

from fdde.config import Candidate, Estimator
from fdde.fdc.candidates import Network, predict_candidates
from fdde.resample import Shape, resize

PAPER_GRID = (72, 96)
BAND_CENTRES = (0.5, 1, 2, 4, 8, 16, 32)  # cycles per image; the mean is a band of its own before these
_NEAREST_M = 0.01  # linear outputs can fall below zero, where depth has no log
_GRID_PIXELS = 240 * 320  # above what any candidate resolves


@struct.dataclass
class Combination:
    """A set of candidates and what was fitted for it.

    mean: no weights. paper: weights and biases [candidates, 72, 49, 2] of the real and imaginary parts of depth's
    DFT. regularised: weights [candidates, bands] of log depth's.
    """

    candidates: tuple[Candidate, ...] = struct.field(pytree_node=False)
    estimator: Estimator = struct.field(pytree_node=False, default="mean")
    weights: Array | np.ndarray | None = None
    biases: Array | np.ndarray | None = None
    calibration: Array | np.ndarray | None = None  # weighs `doubts` into a 90% interval, as a share of the depth


def predict_combined(
    network: Network, images: Array, combination: Combination
) -> tuple[Float[Array, "batch rows columns"], Float[Array, "batch rows columns 3"]]:
    """Depth and its `doubts`, on the `grid_for` the images."""
    outputs = predict_candidates(network, images, combination.candidates, grid_for(images.shape[1:3]))
    return combine(outputs[:, :, 0], combination), doubts(outputs)


def grid_for(shape: Sequence[int]) -> Shape:
    shrink = min(1.0, math.sqrt(_GRID_PIXELS / math.prod(shape)))
    return max(1, round(shape[0] * shrink)), max(1, round(shape[1] * shrink))


def combine(
    depths: Float[Array, "candidates batch rows columns"], combination: Combination
) -> Float[Array, "batch rows columns"]:
    if combination.estimator == "mean":
        return jnp.maximum(depths.mean(axis=0), _NEAREST_M)
    weights = jnp.asarray(combination.weights)
    if combination.estimator == "paper":
        parts = paper_coefficients(depths) - jnp.asarray(combination.biases)[:, None]
        real, imaginary = jnp.moveaxis((weights[:, None] * parts).sum(axis=0), -1, 0)
        combined = jnp.fft.irfft2(real + 1j * imaginary, PAPER_GRID)
        return jnp.maximum(resize(combined, depths.shape[-2:]), _NEAREST_M)
    filters = (weights[:, :, None, None] * band_filters(depths.shape[-2:])).sum(axis=1)
    spectra = mirrored_spectrum(log_depth(depths))
    return jnp.exp(from_mirrored_spectrum((filters[:, None] * spectra).sum(axis=0)))


def doubts(outputs: Float[Array, "candidates batch outputs rows columns"]) -> Float[Array, "batch rows columns 3"]:
    """Signs of relative error: a constant, the candidates' disagreement, and the network's own estimate if any."""
    logs = log_depth(outputs[:, :, 0])
    disagreement = jnp.abs(logs - logs.mean(axis=0)).mean(axis=0)
    learned = outputs[:, :, 1].mean(axis=0) if outputs.shape[2] > 1 else jnp.zeros_like(disagreement)
    return jnp.stack([jnp.ones_like(disagreement), disagreement, learned], axis=-1)


def log_depth(depth: Array) -> Array:
    return jnp.log(jnp.maximum(depth, _NEAREST_M))


def paper_coefficients(depth: Float[Array, "*batch rows columns"]) -> Float[Array, "*batch 72 49 2"]:
    spectrum = jnp.fft.rfft2(resize(depth, PAPER_GRID))
    return jnp.stack([spectrum.real, spectrum.imag], axis=-1)


def mirrored_spectrum(maps: Float[Array, "*batch rows columns"]) -> Complex[Array, "*batch 2*rows columns+1"]:
    """The DFT of a map beside its reflections. A plain DFT would bleed each border into the opposite one."""
    maps = jnp.concatenate([maps, maps[..., ::-1, :]], axis=-2)
    return jnp.fft.rfft2(jnp.concatenate([maps, maps[..., ::-1]], axis=-1))


def from_mirrored_spectrum(
    spectrum: Complex[Array, "*batch 2*rows columns+1"],
) -> Float[Array, "*batch rows columns"]:
    rows, columns = spectrum.shape[-2] // 2, spectrum.shape[-1] - 1
    return jnp.fft.irfft2(spectrum, (2 * rows, 2 * columns))[..., :rows, :columns]


def band_filters(grid: Sequence[int]) -> Float[Array, "bands 2*rows columns+1"]:
    """Overlapping octaves that sum to one at every frequency of a `mirrored_spectrum`. Sharp bands would ring."""
    rows, columns = grid
    cycles = jnp.hypot(jnp.fft.fftfreq(2 * rows, 1 / rows)[:, None], jnp.arange(columns + 1) / 2)
    octave = jnp.log2(jnp.clip(cycles, BAND_CENTRES[0], BAND_CENTRES[-1]))
    hats = jnp.maximum(1 - jnp.abs(octave - np.log2(BAND_CENTRES)[:, None, None]), 0)
    return jnp.concatenate([(cycles == 0)[None], hats * (cycles > 0)])
