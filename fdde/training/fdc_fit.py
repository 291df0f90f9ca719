"""The last step of training: fitting each quality's combination on held-out frames."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import get_args

import jax
from jax import Array
from jaxtyping import Float

from fdde.config import Candidate, FdcConfig, Protocol, Quality
from fdde.data.example import Example, Frame
from fdde.data.reading import read_in_threads
from fdde.data.splits import place_of, spread_subset
from fdde.errors import FddeError
from fdde.evaluation.metrics import seen_part
from fdde.evaluation.scoring import camera_of
from fdde.fdc.candidates import predict_candidates
from fdde.fdc.combination import grid_for
from fdde.fdc.fitting import fit, observe
from fdde.inference import working_photo
from fdde.model import Model
from fdde.progress import progress

log = logging.getLogger(__name__)

_PAPER_IMAGES_PER_CANDIDATE = 4  # with fewer, its fit is worse than the plain mean, at times by metres


def fit_fdc(model: Model, frames: Sequence[Frame], config: FdcConfig, protocol: Protocol) -> Model:
    qualities = {quality: config.candidates(quality) for quality in get_args(Quality)}
    every = tuple(dict.fromkeys(candidate for candidates in qualities.values() for candidate in candidates))
    frames = spread_subset(frames, config.max_images)
    outputs = progress(candidate_outputs(model, frames, every, protocol), "fitting FDC", total=len(frames))
    observations = [
        observe(maps, example.depth, place_of(frame))
        for (example, maps), frame in zip(outputs, frames, strict=True)
        if example.depth.any()
    ]
    if not observations:
        raise FddeError("no held-out frame has any true depth to fit FDC on")
    combinations = {}
    for quality, candidates in qualities.items():
        indices = [every.index(candidate) for candidate in candidates]
        estimator, needed = config.estimator, _PAPER_IMAGES_PER_CANDIDATE * len(candidates)
        if estimator == "paper" and len(candidates) > 1 and len(observations) < needed:
            log.warning(
                "the paper's estimator needs %d held-out images, so %s gets the regularised one", needed, quality
            )
            estimator = "regularised"
        combinations[quality] = fit([each.of(indices) for each in observations], candidates, estimator)
    return dataclasses.replace(model, combinations=combinations)


def candidate_outputs(
    model: Model, frames: Sequence[Frame], candidates: tuple[Candidate, ...], protocol: Protocol
) -> Iterator[tuple[Example, Float[Array, "candidates outputs rows columns"]]]:
    """The part of each frame that the protocol shows, and its candidates as `predict` makes them.

    Both are at the canonical focal length, where the combination is applied. A bias fitted in true metres would be off.
    """
    model = jax.device_put(model.folded())
    for example in read_in_threads(lambda frame: seen_part(frame.read(), protocol), frames):
        image, focal_px = working_photo(example.image, camera_of(example, model), model)
        depth = example.depth / model.config.focal_scale(focal_px, image.shape[:2])
        yield dataclasses.replace(example, depth=depth), _candidates(model, image, candidates)


@partial(jax.jit, static_argnames="candidates")
def _candidates(model: Model, image: Array, candidates: tuple[Candidate, ...]) -> Array:
    return predict_candidates(model.network, image[None], candidates, grid_for(image.shape[:2]))[:, 0]
