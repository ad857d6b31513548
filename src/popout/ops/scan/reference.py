"""The selective scan in plain PyTorch, for any device and precision."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

_CHUNK = 64


def reference_scan(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor
) -> Tensor:
    """Takes and gives what `selective_scan` does. Autograd keeps one chunk's states at a time."""
    k = torch.arange(len(order), device=x.device)[:, None]
    sequences = x[:, order], F.softplus(delta)[:, k, order], b[:, k, order], c[:, k, order]
    state, outputs = x.new_zeros(len(x), *a.shape), []
    for chunk in zip(*(sequence.split(_CHUNK, dim=2) for sequence in sequences), strict=True):
        state, output = checkpoint(_scan_chunk, state, a, *chunk, use_reentrant=False)
        outputs.append(output)
    return torch.cat(outputs, dim=2)[:, k, order.argsort(dim=1)].sum(1)


def _scan_chunk(state: Tensor, a: Tensor, *sequences: Tensor) -> tuple[Tensor, Tensor]:
    outputs = []
    for x, step, b, c in zip(*(sequence.unbind(2) for sequence in sequences), strict=True):
        state = torch.exp(step[..., None] * a) * state + (step * x)[..., None] * b[:, :, None]
        outputs.append((state * c[:, :, None]).sum(-1))
    return state, torch.stack(outputs, dim=2)
