"""From a model's name to the backend that runs it."""

from pathlib import Path
from typing import Any

from popout.models.shipping import SHIPPED_ONNX, is_shipped
from popout.prediction.backends import Backend
from popout.prediction.backends.onnx import OnnxBackend, providers_for
from popout.runtime.extras import has_training_extra, require_training_extra


def load_backend(model: Any, device: str | None) -> Backend:
    """ONNX Runtime for the shipped model and for ONNX files, and PyTorch for anything else."""
    if model is None or isinstance(model, str | Path):
        if model is not None and Path(model).suffix.lower() == ".onnx" and not Path(model).is_dir():
            return OnnxBackend(Path(model).expanduser(), device)
        # On a GPU that only PyTorch can use, the shipped model runs there.
        if is_shipped(model) and (providers_for(device) or not has_training_extra()):
            return OnnxBackend(SHIPPED_ONNX, device)
    require_training_extra(f"{model}: a model that is not an .onnx file")
    from popout.prediction.backends.torch import TorchBackend

    return TorchBackend(model, device)
