"""The selective scan as a few whole-tensor operations, which is the form that ONNX runs quickly.

Within a chunk, h_t = E_t (h_0 + sum of u_s / E_s up to t), where E is the decay since its start.
The chunks' first states follow the same recurrence, so they are found in the same way.
"""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

_CHUNK = 8
_LARGEST_STEP = 80.0  # its exponential fits float32
_FASTEST_DECAY = -9.0  # a log; it keeps 1 / E within float32, and lets through only 0.01% more


def chunked_scan(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor
) -> Tensor:
    """Takes and gives what `selective_scan` does."""
    (batch, orders, length, channels), states = delta.shape, a.shape[2]
    rows = order + length * torch.arange(orders, device=order.device)[:, None]
    # Each order runs on over position 0, to a length that splits evenly. Those results are unused.
    padded = _whole_chunks(length)
    visited, visited_rows = (
        F.pad(index, (0, padded - length)).flatten() for index in (order, rows)
    )

    def in_order(values: Tensor) -> Tensor:
        return values.flatten(1, 2).index_select(1, visited_rows).view(batch, orders, padded, -1)

    # ONNX Runtime's own softplus is ten times slower.
    step = (in_order(delta).clamp(max=_LARGEST_STEP).exp() + 1).log()
    driven = step * x.index_select(1, visited).view_as(step)
    log_decay = step[..., None, :] * a.mT[:, None]  # [batch, K, L, N, channels]
    inputs = driven[..., None, :] * in_order(b)[..., None]
    shape = batch * orders, padded, states * channels
    hidden = _recurrence(log_decay.reshape(shape), inputs.reshape(shape)).reshape(inputs.shape)
    y = hidden * in_order(c)[..., None]
    y = y.sum(3) if states > 1 else y
    places = order.argsort(dim=1) + padded * torch.arange(orders, device=order.device)[:, None]
    y = y.reshape(batch, orders * padded, channels)
    return reduce(torch.add, (y.index_select(1, place) for place in places))


def _whole_chunks(length: int) -> int:
    """The least length from `length` on that `_recurrence` can split at every level."""
    return length if length <= _CHUNK else _CHUNK * _whole_chunks(-(-length // _CHUNK))


def _recurrence(log_decay: Tensor, inputs: Tensor) -> Tensor:
    """h_t = exp(log_decay_t) h_(t-1) + inputs_t along the middle axis of [rows, L, width]."""
    rows, length, width = inputs.shape
    chunk = min(length, _CHUNK)
    running_sum = torch.ones(chunk, chunk, dtype=inputs.dtype, device=inputs.device).tril()
    logs = running_sum @ log_decay.clamp(min=_FASTEST_DECAY).view(rows, -1, chunk, width)
    decay = logs.exp()
    sums = running_sum @ (inputs.view_as(decay) / decay)
    if length > chunk:
        ends = _recurrence(logs[:, :, -1], sums[:, :, -1] * decay[:, :, -1])
        sums = sums + F.pad(ends, (0, 0, 1, -1))[:, :, None]  # each chunk's start
    return (sums * decay).view_as(inputs)
