"""The selective scan on a CPU: sixteen channels at a time, with the state held in cache."""

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from popout.ops.kernels import serial, threaded
from popout.ops.lanes import (
    LOG2_E,
    WIDTH,
    exp2,
    load,
    prefetch,
    scratch,
    sigmoid,
    softplus,
    splat,
    store,
    total,
)

Array = np.ndarray
_CHUNK = 16  # steps whose states the backward pass holds at once
_AHEAD = 8


def forward(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor) -> Tensor:
    channels = x.shape[-1]
    x, delta = _padded(x), _padded(delta)
    y = torch.zeros_like(x)
    _forward(*(t.numpy() for t in (x, delta, _blocked(a), b, c, order, y)))
    return y[..., :channels]


def backward(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor, dy: Tensor
) -> tuple[Tensor, ...]:
    channels = x.shape[-1]
    x, delta, dy, a = _padded(x), _padded(delta), _padded(dy), _blocked(a)
    dx, ddelta, db, dc = (torch.empty_like(like) for like in (delta, delta, b, c))
    da = a.new_zeros(len(x), *a.shape)
    _backward(*(t.numpy() for t in (x, delta, a, b, c, order, dy, dx, ddelta, da, db, dc)))
    da = da.sum(0).mT.flatten(1, 2)[:, :channels]
    return dx.sum(1)[..., :channels], ddelta[..., :channels], da, db, dc


def _padded(values: Tensor) -> Tensor:
    missing = -values.shape[-1] % WIDTH
    return F.pad(values, (0, missing)) if missing else values


def _blocked(a: Tensor) -> Tensor:
    """[K, C, N] as [K, C / 16, N, 16], in the base-2 units of `exp2`."""
    return (_padded(a.mT) * LOG2_E).unflatten(2, (-1, WIDTH)).transpose(1, 2).contiguous()


@threaded
def _forward(x: Array, delta: Array, a: Array, b: Array, c: Array, order: Array, y: Array) -> None:
    for task in prange(x.shape[0] * a.shape[1]):
        image, block = divmod(np.int64(task), a.shape[1])
        for k in range(len(order)):
            _scan_block(
                x[image], delta[image, k], a[k, block], b[image, k], c[image, k], order[k],
                block * WIDTH, y[image],
            )  # fmt: skip


@serial
def _scan_block(
    x: Array, delta: Array, a: Array, b: Array, c: Array, order: Array, first: int, y: Array
) -> None:
    (length, channels), states = x.shape, len(a)
    state, rates = scratch(states), scratch(states)
    for n in range(states):
        store(rates, n * WIDTH, load(a, n * WIDTH))
    upcoming = softplus(load(delta, order[0] * channels + first))
    for t in range(length):
        ahead = order[min(t + _AHEAD, length - 1)]
        prefetch(x, ahead * channels + first)
        prefetch(delta, ahead * channels + first)
        prefetch(y, ahead * channels + first)
        prefetch(b, ahead * states)
        prefetch(c, ahead * states)
        row = np.uint64(order[t])
        at = order[t] * channels + first
        # Starting the next step size now hides its long chain of dependent operations.
        step, upcoming = (
            upcoming,
            softplus(load(delta, order[min(t + 1, length - 1)] * channels + first)),
        )
        drive, out = step * load(x, at), load(y, at)
        for n in range(states):
            h = exp2(step * load(rates, n * WIDTH)) * load(state, n * WIDTH) + drive * b[row, n]
            store(state, n * WIDTH, h)
            out = out + h * c[row, n]
        store(y, at, out)


@threaded
def _backward(
    x: Array, delta: Array, a: Array, b: Array, c: Array, order: Array, dy: Array,
    dx: Array, ddelta: Array, da: Array, db: Array, dc: Array,
) -> None:  # fmt: skip
    for task in prange(x.shape[0] * len(order)):
        i, k = divmod(np.int64(task), len(order))
        _unscan(
            x[i], delta[i, k], a[k], b[i, k], c[i, k], order[k], dy[i],
            dx[i, k], ddelta[i, k], da[i, k], db[i, k], dc[i, k],
        )  # fmt: skip


@serial
def _chunk_starts(x: Array, delta: Array, a: Array, b: Array, order: Array) -> Array:
    """The state before each chunk, as flat [chunk, block, N, 16]."""
    (length, channels), (blocks, states, _) = x.shape, a.shape
    chunks, size = -(-length // _CHUNK), states * WIDTH
    starts = scratch(chunks * blocks * states)
    for t in range((chunks - 1) * _CHUNK):
        row, ahead = np.uint64(order[t]), order[min(t + 2, length - 1)]
        for block in range(blocks):
            at = order[t] * channels + block * WIDTH
            prefetch(x, ahead * channels + block * WIDTH)
            prefetch(delta, ahead * channels + block * WIDTH)
            step = softplus(load(delta, at))
            drive = step * load(x, at)
            target = ((t // _CHUNK + 1) * blocks + block) * size
            source = target if t % _CHUNK else target - blocks * size
            for n in range(states):
                decay = exp2(step * load(a, block * size + n * WIDTH))
                h = decay * load(starts, source + n * WIDTH) + drive * b[row, n]
                store(starts, target + n * WIDTH, h)
    return starts


@serial
def _unscan(
    x: Array, delta: Array, a: Array, b: Array, c: Array, order: Array, dy: Array,
    dx: Array, ddelta: Array, da: Array, db: Array, dc: Array,
) -> None:  # fmt: skip
    """One direction's gradients. Each chunk's states are computed again, then walked backwards."""
    (length, channels), (blocks, states, _) = x.shape, a.shape
    size = states * WIDTH
    starts, carried = _chunk_starts(x, delta, a, b, order), scratch(blocks * states)
    history, decays = scratch((_CHUNK + 1) * states), scratch(_CHUNK * states)
    sum_b, sum_c, steps = scratch(_CHUNK * states), scratch(_CHUNK * states), scratch(_CHUNK)
    for chunk in range(-(-length // _CHUNK) - 1, -1, -1):
        first = chunk * _CHUNK
        count = min(_CHUNK, length - first)
        for block in range(blocks):
            mine = block * size
            for n in range(0, size, WIDTH):
                store(history, n, load(starts, chunk * blocks * size + mine + n))
            for t in range(count):
                at = order[first + t] * channels + block * WIDTH
                store(steps, t * WIDTH, softplus(load(delta, at)))
                ahead = order[max(first + t - _CHUNK, 0)] * channels + block * WIDTH
                prefetch(x, ahead)
                prefetch(delta, ahead)
                prefetch(dy, ahead)
                prefetch(dx, ahead)
                prefetch(ddelta, ahead)
            for t in range(count):
                row, at = np.uint64(order[first + t]), order[first + t] * channels + block * WIDTH
                step, grad = load(steps, t * WIDTH), load(dy, at)
                drive = step * load(x, at)
                for n in range(states):
                    here = t * size + n * WIDTH
                    decay = exp2(step * load(a, mine + n * WIDTH))
                    h = decay * load(history, here) + drive * b[row, n]
                    store(decays, here, decay)
                    store(history, here + size, h)
                    store(sum_c, here, load(sum_c, here) + grad * h)
            for t in range(count - 1, -1, -1):
                row, at = np.uint64(order[first + t]), order[first + t] * channels + block * WIDTH
                step, grad, value = load(steps, t * WIDTH), load(dy, at), load(x, at)
                drive, ddrive, dstep = step * value, splat(0.0), splat(0.0)
                for n in range(states):
                    here, own = t * size + n * WIDTH, mine + n * WIDTH
                    dh = load(carried, own) + grad * c[row, n]
                    store(sum_b, here, load(sum_b, here) + dh * drive)
                    ddrive = ddrive + dh * b[row, n]
                    dh = dh * load(decays, here)
                    store(carried, own, dh)
                    dexponent = dh * load(history, here)
                    dstep = dstep + dexponent * load(a, own)
                    store(da, own, load(da, own) + dexponent * step)
                store(dx, at, ddrive * step)
                store(
                    ddelta, at, (dstep * (1 / LOG2_E) + ddrive * value) * sigmoid(load(delta, at))
                )
        for t in range(count):
            for n in range(states):
                here = t * size + n * WIDTH
                db[order[first + t], n] = total(load(sum_b, here))
                dc[order[first + t], n] = total(load(sum_c, here))
                store(sum_b, here, 0.0)
                store(sum_c, here, 0.0)
