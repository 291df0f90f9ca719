"""The model card's checks on held-out training scenes: python benchmarks/accuracy.py --data NYU_TRAIN [PART...]"""

import argparse
import dataclasses
import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

import fdde
from fdde import refine
from fdde.allocator import keep_freed_memory
from fdde.data.example import Example
from fdde.data.sources import open_frames
from fdde.data.splits import hold_out, spread_subset
from fdde.evaluation.metrics import error_sums, seen_part, summarise
from fdde.flicker import FlickerFilter
from fdde.presets import dinov2


def predicted(model: fdde.Model, example: Example, **options: object) -> np.ndarray:
    return fdde.predict(example.image, model, focal_px=example.focal_px, **options).depth


def per_image(depths: list[np.ndarray], examples: list[Example]) -> tuple[float, float]:
    sums = [error_sums(depth, example.depth, "full") for depth, example in zip(depths, examples, strict=True)]
    scores = summarise(sums, "full")
    return scores.rmse, scores.abs_rel


def ref(model: fdde.Model, examples: list[Example]) -> None:
    """What REF gains, with its own small superpixel grid and with a full-size one."""
    plain = [predicted(model, example, refine=False) for example in examples]
    results = {"no REF": plain, "REF": [predicted(model, example) for example in examples]}
    results["full-size REF"] = [
        refine.refine(depth, refine.segment(example.image, pixels=depth.size, iterations=10))
        for depth, example in zip(plain, examples, strict=True)
    ]
    for name, depths in results.items():
        print("{}: per-image RMSE {:.5f}, AbsRel {:.5f}".format(name, *per_image(depths, examples)))


def _jpeg(image: np.ndarray) -> np.ndarray:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=30)
    return np.asarray(Image.open(file))


def _gain(gains: float | tuple[float, ...]) -> Callable[[np.ndarray], np.ndarray]:
    """In linear light."""
    return lambda image: np.uint8(np.clip(image * np.power(gains, 1 / 2.2), 0, 255).round())


CHANGES = {
    "+1 stop": _gain(2.0),
    "-1 stop": _gain(0.5),
    "warm white balance": _gain((1.3, 1, 0.7)),
    "blur of 1.5 pixels": lambda image: cv2.GaussianBlur(image, (0, 0), 1.5),
    "JPEG quality 30": _jpeg,
}
CROPS = {"zoom of 1.6": np.s_[80:347, 105:456], "portrait": np.s_[:, 120:440]}


def cameras(model: fdde.Model, examples: list[Example]) -> None:
    """Each change's cost in AbsRel. A crop is compared with the same pixels of the whole photo's result."""
    whole = [predicted(model, example) for example in examples]
    print(f"unchanged: AbsRel {(baseline := per_image(whole, examples)[1]):.4f}")
    for name, change in CHANGES.items():
        depths = [predicted(model, dataclasses.replace(each, image=change(each.image))) for each in examples]
        print(f"{name}: {per_image(depths, examples)[1] - baseline:+.4f}")
    for name, region in CROPS.items():
        crops = [Example(each.image[region], each.depth[region], each.focal_px) for each in examples]
        depths, parts = [predicted(model, crop) for crop in crops], [depth[region] for depth in whole]
        ratios = [np.median(depth / part) for depth, part in zip(depths, parts, strict=True)]
        print(
            f"{name}: {per_image(depths, crops)[1] - per_image(parts, crops)[1]:+.4f}; its depth is "
            f"{np.mean(ratios):.3f} ± {np.std(ratios):.3f} times the whole photo's"
        )


def flicker(model: fdde.Model, examples: list[Example]) -> None:
    """Still scenes under a sensor's noise: the mean change of log depth between frames, before and after the filter."""
    rng, changes = np.random.default_rng(0), []
    for example in examples[:: max(1, len(examples) // 4)]:
        frames = [np.uint8(np.clip(rng.normal(example.image, 4), 0, 255)) for _ in range(10)]
        raw, steady = [predicted(model, dataclasses.replace(example, image=frame)) for frame in frames], FlickerFilter()
        steadied = [steady(frame, depth) for frame, depth in zip(frames, raw, strict=True)]
        changes.append([np.abs(np.diff(np.log(depths), axis=0)).mean() for depths in (raw, steadied)])
    print("flicker: {:.2%} unfiltered, {:.2%} filtered".format(*np.mean(changes, axis=0)))


PARTS = {part.__name__: part for part in (ref, cameras, flicker)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--data", required=True, help="NYU's 795 labelled training frames")
    parser.add_argument("--model", help="default: the shipped model")
    parser.add_argument("--max-images", type=int)
    args = parser.parse_args()
    keep_freed_memory()
    held_out = hold_out(open_frames(args.data, "train"), dinov2().validation_share)[1]
    seen = [seen_part(frame.read(), "paper") for frame in spread_subset(held_out, args.max_images)]
    for part in args.parts or PARTS:
        PARTS[part](fdde.load(args.model), seen)
