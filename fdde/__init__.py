"""Depth in metres from one photo.

Each name is imported on first use, so that `import fdde` is instant and `predict_fn` loads nothing but JAX's side.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fdde.any_network import Fdc, refine_depth
    from fdde.camera import Camera
    from fdde.errors import FddeError
    from fdde.files.results import save_result
    from fdde.inference import Result, predict
    from fdde.jobs.files import predict_files
    from fdde.jobs.video import predict_video
    from fdde.model import Model, predict_fn, predict_with_uncertainty
    from fdde.model_file import load, save

__all__ = [
    "Camera",
    "Fdc",
    "FddeError",
    "Model",
    "Result",
    "load",
    "predict",
    "predict_files",
    "predict_fn",
    "predict_video",
    "predict_with_uncertainty",
    "refine_depth",
    "save",
    "save_result",
]

_MODULES = {
    "any_network": ("Fdc", "refine_depth"),
    "camera": ("Camera",),
    "errors": ("FddeError",),
    "files.results": ("save_result",),
    "inference": ("Result", "predict"),
    "jobs.files": ("predict_files",),
    "jobs.video": ("predict_video",),
    "model": ("Model", "predict_fn", "predict_with_uncertainty"),
    "model_file": ("load", "save"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"fdde.{module}"), name)
    raise AttributeError(f"module 'fdde' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
