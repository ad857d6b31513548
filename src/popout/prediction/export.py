"""The `export` verb."""

from pathlib import Path

import cv2
import numpy as np
import torch

from popout.models.base import Inputs, SaliencyModel
from popout.models.export import write_graph
from popout.models.inputs import input_planes
from popout.models.low_rank import fold_updates
from popout.models.sampling import normal_noise
from popout.models.store import find_model
from popout.prediction.backends.onnx import OnnxBackend
from popout.runtime.errors import PopoutError
from popout.runtime.files import replacing
from popout.runtime.progress import say

# The mean difference in probability from PyTorch's that a file may have.
_TOLERANCE, _INT8_TOLERANCE = 1e-3, 2e-2
_TRIAL_LOG_SNR = -5.0


def export(model: str | Path, output: str | Path, *, int8: bool = False) -> Path:
    """Writes a model as one ONNX file, which `Detector` and `predict` run without PyTorch.

    The file is checked against PyTorch before it takes the place of `output`.

    Args:
        model: a run folder, a hub name, or "shipped".
        output: a name that ends in `.onnx`.
        int8: rounds the large linear layers' weights, for a smaller and faster transformer.
    """
    path = Path(output)
    if path.suffix.lower() != ".onnx":
        raise PopoutError(f"{path}: give -o a name that ends in .onnx")
    stored = find_model(model)
    with torch.random.fork_rng([]):
        network = stored.load().eval()
    fold_updates(network)
    with replacing(path) as draft:
        write_graph(network, stored.kind, draft, int8)
        gap = _difference(network, OnnxBackend(draft, "cpu"))
        if not gap <= (_INT8_TOLERANCE if int8 else _TOLERANCE):
            advice = "; try without --int8" if int8 else ""
            raise PopoutError(
                f"{path}: was not written, as its probabilities differ from PyTorch's by {gap:.3f} "
                f"on average{advice}"
            )
    say(f"Its probabilities differ from PyTorch's by {gap:.1e} on average")
    return path


@torch.no_grad()
def _difference(network: SaliencyModel, backend: OnnxBackend) -> float:
    """The mean difference in probability on a made-up scene, with or without depth if worse."""
    size, rng = network.config.size, np.random.default_rng(0)
    disc = cv2.circle(np.zeros((size, size), np.uint8), (size // 2,) * 2, size // 4, 1, -1) > 0
    photo = np.where(disc[..., None], (200, 60, 40), 110) + rng.integers(20, size=(size, size, 3))
    nearness = np.where(disc, 0.9, rng.uniform(0, 0.02, disc.shape) + np.linspace(0, 0.5, size))
    noise = normal_noise(0, (1, 1, size, size)), np.full(1, _TRIAL_LOG_SNR, np.float32)
    gaps = []
    for depth in (nearness.astype(np.float32), None):
        planes = input_planes(photo.astype(np.uint8), depth, size, network.config.geometry)
        batch = [plane[None] for plane in planes]
        wanted = network.array_denoiser(Inputs(*map(torch.from_numpy, batch)))(*noise)
        got = backend.denoiser(*batch)(*noise)
        gaps.append(np.abs(np.tanh(got / 2) - np.tanh(wanted / 2)).mean() / 2)
    return float(np.max(gaps))
