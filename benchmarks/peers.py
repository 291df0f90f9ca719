"""The peers. Speed does not depend on weights, so theirs are random. Each function prepares a run."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from inputs import Run, den_batch, photo
from safetensors.torch import save_file
from torch.nn.functional import interpolate
from torch_den import Den

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PEER_SHAPE = (518, 686)
torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True  # as JAX's defaults on a GPU


def _depth_anything() -> torch.nn.Module:
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation

    return DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval()


def _normalised(pixels: np.ndarray) -> np.ndarray:
    resized = cv2.resize(pixels, PEER_SHAPE[::-1], interpolation=cv2.INTER_CUBIC).astype(np.float32) / 255
    return np.float32((resized - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).transpose(2, 0, 1)[None].copy()


def depth_anything(_: Path) -> Run:
    model, pixels = _depth_anything().to(DEVICE), photo()

    @torch.inference_mode()
    def run() -> np.ndarray:
        depth = model(torch.from_numpy(_normalised(pixels)).to(DEVICE)).predicted_depth
        return interpolate(depth[None], pixels.shape[:2], mode="bilinear").cpu().numpy()

    return run


def depth_anything_onnx(folder: Path) -> Run:
    from sessions import onnx_session

    pixels, path = photo(), folder / "depth_anything.onnx"
    torch.onnx.export(
        _depth_anything(), (torch.from_numpy(_normalised(pixels)),), path, input_names=["image"], dynamo=False
    )
    session = onnx_session(path)
    return lambda: cv2.resize(session.run(None, {"image": _normalised(pixels)})[0][0], pixels.shape[1::-1])


def save_depth_anything(folder: Path) -> Run:
    return partial(_depth_anything().save_pretrained, folder / "depth_anything")


def _superpixels(pixels: np.ndarray) -> list[np.ndarray]:
    lab = cv2.cvtColor(cv2.GaussianBlur(pixels, (3, 3), 0), cv2.COLOR_RGB2Lab)

    def labels(count: int) -> np.ndarray:
        lsc = cv2.ximgproc.createSuperpixelLSC(lab, round(math.sqrt(lab.shape[0] * lab.shape[1] / count)))
        lsc.iterate(10)
        return lsc.getLabels()

    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(labels, (40, 80, 160, 320)))


def full_size_lsc(_: Path) -> Run:
    return partial(_superpixels, photo())


def paper_pipeline(_: Path) -> Run:
    """Its 66 passes and 4 LSC runs. Merging and combining are left out, in the peer's favour."""
    model, pixels = Den().eval().to(DEVICE), photo((561, 427))

    @torch.inference_mode()
    def run() -> None:
        image = torch.tensor(pixels, device=DEVICE).permute(2, 0, 1) / 255
        for step in range(9):
            height, width = (round((1 - 0.05 * step) * side) for side in pixels.shape[:2])
            corners = {(top, left) for top in (0, 427 - height) for left in (0, 561 - width)}
            crops = torch.stack([image[:, top : top + height, left : left + width] for top, left in corners])
            model(interpolate(torch.cat([crops, crops.flip(-1)]), (224, 224), mode="bilinear")).cpu()
        _superpixels(pixels)

    return run


def _den(folder: Path, *, compiled: bool) -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    model = Den().eval()  # BatchNorm's statistics are frozen, as fdde's are
    save_file(model.state_dict(), folder / "den.safetensors")
    images, depths = (torch.from_numpy(array).to(DEVICE) for array in den_batch())
    model = model.to(DEVICE)
    return torch.compile(model) if compiled else model, (images.permute(0, 3, 1, 2) / 255).contiguous(), depths


def den_forward(folder: Path, *, compiled: bool = False) -> Run:
    model, images, _ = _den(folder, compiled=compiled)
    run = torch.inference_mode()(lambda: model(images).cpu().numpy())
    np.save(folder / "den_forward.npy", run())
    return run


def den_step(folder: Path, *, compiled: bool = False) -> Run:
    model, images, depths = _den(folder, compiled=compiled)
    optimiser = torch.optim.Adam(model.parameters(), 1e-6, fused=True)

    def run() -> list[float]:
        optimiser.zero_grad()
        predicted, true = (1.5 * depth - 0.05 * depth**2 for depth in (model(images), depths))
        loss = (predicted - true).square().mean() / 2
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        return [loss.item(), norm.item()]

    np.save(folder / "den_step.npy", run())
    return run


den_forward_compiled = partial(den_forward, compiled=True)
den_step_compiled = partial(den_step, compiled=True)
