"""The selective scan in Triton.

A sequence is cut into segments that run side by side, or one image would leave most of a GPU
idle. A first pass finds what each segment does to the state; the second starts each segment
from the state that those before it leave.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor

_TILE = 512  # channels x states that one program holds in registers


def tiling(length: int, states: int) -> dict[str, int]:
    """Compile-time sizes. Segments are about the root of the length, which balances the passes."""
    padded = triton.next_power_of_2(states)
    steps = min(max(triton.next_power_of_2(int(length**0.5)), 8), 128)
    return {"STEPS": steps, "CHANNELS": min(max(_TILE // padded, 4), 64), "STATES": padded}


def forward(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor) -> Tensor:
    y = torch.empty_like(delta)
    starts = _carries(x, delta, a, b, order, reverse=False)
    _launch(scan_segments, delta, a, x, delta, a, b, c, order, starts, y)
    return y.sum(1)


def backward(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor, dy: Tensor
) -> tuple[Tensor, ...]:
    starts = _carries(x, delta, a, b, order, reverse=False)
    ends = _carries(dy, delta, a, c, order, reverse=True)
    dx, ddelta, db, dc = (torch.zeros_like(like) for like in (delta, delta, b, c))
    da = torch.empty_like(starts)
    gradients = dx, ddelta, da, db, dc
    _launch(unscan_segments, delta, a, x, delta, a, b, c, order, dy, starts, ends, *gradients)
    return dx.sum(1), ddelta, da.sum((0, 2)), db, dc


def _carries(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, order: Tensor, reverse: bool
) -> Tensor:
    """What enters each segment, [B, K, S, C, N]: the state or, in reverse, its gradient."""
    batch, directions, length, channels = delta.shape
    segments = triton.cdiv(length, tiling(length, a.shape[2])["STEPS"])
    carries = delta.new_empty(batch, directions, segments, channels, a.shape[2])
    spans = delta.new_empty(batch, directions, segments, channels)
    _launch(summarise_segments, delta, a, x, delta, a, b, order, carries, spans, REVERSE=reverse)
    _launch(chain_segments, delta, a, a, carries, spans, segments=1, REVERSE=reverse)
    return carries


def _launch(
    kernel: Any, delta: Tensor, a: Tensor, *tensors: Tensor, segments: int = 0, **flags: bool
) -> None:
    batch, directions, length, channels = delta.shape
    sizes = tiling(length, a.shape[2])
    segments = segments or triton.cdiv(length, sizes["STEPS"])
    grid = batch * directions, triton.cdiv(channels, sizes["CHANNELS"]), segments
    with torch.cuda.device_of(delta):
        kernel[grid](*tensors, directions, length, channels, a.shape[2], **sizes, **flags)


# In the kernels, the grid is (image x direction, channel block, segment). K, L, C and N are the
# counts of directions, positions, channels and states. Masked lanes have A = 0 and no input.


@triton.jit
def _program(
    a: tensor, K: tensor, L: tensor, C: tensor, N: tensor, CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
) -> tuple:  # fmt: skip
    """This program's sequence, channels and states, its tile's offsets and mask, and its A."""
    sequence = tl.program_id(0).to(tl.int64)
    ch, n = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS), tl.arange(0, STATES)
    tile, inside = ch[:, None] * N + n[None, :], (ch < C)[:, None] & (n < N)[None, :]
    return sequence, ch, n, tile, inside, tl.load(a + sequence % K * C * N + tile, inside, 0.0)


@triton.jit
def _row(
    values: tensor, row: tensor, index: tensor, width: tensor,
) -> tensor:  # fmt: skip
    return tl.load(values + row * width + index, index < width, 0.0)


@triton.jit
def _step(
    delta: tensor, order: tensor, sequence: tensor, t: tensor, ch: tensor, K: tensor, L: tensor,
    C: tensor,
) -> tuple:  # fmt: skip
    """Step t's row among the images and among the sequences, and its Δ after the softplus."""
    position = tl.load(order + sequence % K * L + t)
    raw = _row(delta, sequence * L + position, ch, C)
    small = tl.exp(-tl.abs(raw))
    log1p = tl.where(small < 0.02, small * (1 - small * (0.5 - small / 3)), tl.log(1 + small))
    return sequence // K * L + position, sequence * L + position, tl.maximum(raw, 0.0) + log1p


@triton.jit
def summarise_segments(
    x: tensor, delta: tensor, a: tensor, b: tensor, order: tensor, carries: tensor, spans: tensor,
    K: tensor, L: tensor, C: tensor, N: tensor, STEPS: tl.constexpr, CHANNELS: tl.constexpr,
    STATES: tl.constexpr, REVERSE: tl.constexpr,
) -> None:  # fmt: skip
    """A segment's effect from a zero state, and its sum of Δ. In reverse, x is dy and b is C."""
    sequence, ch, n, tile, inside, rates = _program(a, K, L, C, N, CHANNELS, STATES)
    first = tl.program_id(2) * STEPS
    count = tl.minimum(STEPS, L - first)
    h, span = tl.zeros((CHANNELS, STATES), tl.float32), tl.zeros((CHANNELS,), tl.float32)
    for i in range(count):
        t = first + (count - 1 - i if REVERSE else i)
        pixel, row, step = _step(delta, order, sequence, t, ch, K, L, C)
        fresh = _row(x, pixel, ch, C)[:, None] * _row(b, row, n, N)[None, :]
        decay = tl.exp(step[:, None] * rates)
        h = decay * (h + fresh) if REVERSE else decay * h + step[:, None] * fresh
        span += step
    segment = sequence * tl.num_programs(2) + tl.program_id(2)
    tl.store(carries + segment * C * N + tile, h, inside)
    tl.store(spans + segment * C + ch, span, ch < C)


@triton.jit
def chain_segments(
    a: tensor, carries: tensor, spans: tensor, K: tensor, L: tensor, C: tensor, N: tensor,
    STEPS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr, REVERSE: tl.constexpr,
) -> None:  # fmt: skip
    """Replaces each segment's own effect with what reaches it from the others."""
    sequence, ch, _, tile, inside, rates = _program(a, K, L, C, N, CHANNELS, STATES)
    count = tl.cdiv(L, STEPS)
    h = tl.zeros((CHANNELS, STATES), tl.float32)
    for i in range(count):
        segment = sequence * count + (count - 1 - i if REVERSE else i)
        own = tl.load(carries + segment * C * N + tile, inside, 0.0)
        tl.debug_barrier()
        tl.store(carries + segment * C * N + tile, h, inside)
        h = tl.exp(_row(spans, segment, ch, C)[:, None] * rates) * h + own


@triton.jit
def scan_segments(
    x: tensor, delta: tensor, a: tensor, b: tensor, c: tensor, order: tensor, starts: tensor,
    y: tensor, K: tensor, L: tensor, C: tensor, N: tensor, STEPS: tl.constexpr,
    CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    sequence, ch, n, tile, inside, rates = _program(a, K, L, C, N, CHANNELS, STATES)
    first = tl.program_id(2) * STEPS
    segment = sequence * tl.num_programs(2) + tl.program_id(2)
    h = tl.load(starts + segment * C * N + tile, inside, 0.0)
    for t in range(first, tl.minimum(first + STEPS, L)):
        pixel, row, step = _step(delta, order, sequence, t, ch, K, L, C)
        drive = step * _row(x, pixel, ch, C)
        h = tl.exp(step[:, None] * rates) * h + drive[:, None] * _row(b, row, n, N)[None, :]
        tl.store(y + row * C + ch, tl.sum(h * _row(c, row, n, N)[None, :], 1), ch < C)


@triton.jit
def unscan_segments(
    x: tensor, delta: tensor, a: tensor, b: tensor, c: tensor, order: tensor, dy: tensor,
    starts: tensor, ends: tensor, dx: tensor, ddelta: tensor, da: tensor, db: tensor, dc: tensor,
    K: tensor, L: tensor, C: tensor, N: tensor, STEPS: tl.constexpr, CHANNELS: tl.constexpr,
    STATES: tl.constexpr,
) -> None:  # fmt: skip
    """All gradients of a segment, without a history of its states.

    The gradient of the exponent Δ_t A is q_t = q_(t+1) + dy_t C_t h_t - dh_t Δ_t B_t x_t.
    Its middle term is gathered walking forwards, and its last walking backwards.
    """
    sequence, ch, n, tile, inside, rates = _program(a, K, L, C, N, CHANNELS, STATES)
    first = tl.program_id(2) * STEPS
    stop = tl.minimum(first + STEPS, L)
    mine = (sequence * tl.num_programs(2) + tl.program_id(2)) * C * N + tile
    h, dh = tl.load(starts + mine, inside, 0.0), tl.load(ends + mine, inside, 0.0)
    drates, span = tl.zeros((CHANNELS, STATES), tl.float32), tl.zeros((CHANNELS,), tl.float32)
    for t in range(first, stop):
        pixel, row, step = _step(delta, order, sequence, t, ch, K, L, C)
        drive = step * _row(x, pixel, ch, C)
        h = tl.exp(step[:, None] * rates) * h + drive[:, None] * _row(b, row, n, N)[None, :]
        seen = _row(dy, pixel, ch, C)[:, None] * h
        tl.atomic_add(dc + row * N + n, tl.sum(seen, 0), n < N, sem="relaxed")
        seen *= _row(c, row, n, N)[None, :]
        span += step
        drates += span[:, None] * seen
        tl.store(ddelta + row * C + ch, tl.sum(seen * rates, 1), ch < C)
    tl.debug_barrier()
    drates += span[:, None] * dh * h
    dexponent = tl.sum(dh * h * rates, 1)
    for i in range(stop - first):
        pixel, row, step = _step(delta, order, sequence, stop - 1 - i, ch, K, L, C)
        value, into = _row(x, pixel, ch, C), _row(b, row, n, N)[None, :]
        dh += _row(dy, pixel, ch, C)[:, None] * _row(c, row, n, N)[None, :]
        driven = dh * (step * value)[:, None]
        tl.atomic_add(db + row * N + n, tl.sum(driven, 0), n < N, sem="relaxed")
        drates -= span[:, None] * driven * into
        dexponent += _row(ddelta, row, ch, C) - tl.sum(driven * into * rates, 1)
        ddrive, slope = tl.sum(dh * into, 1), tl.sigmoid(_row(delta, row, ch, C))
        tl.debug_barrier()
        tl.store(dx + row * C + ch, ddrive * step, ch < C)
        tl.store(ddelta + row * C + ch, (dexponent + ddrive * value) * slope, ch < C)
        dh *= tl.exp(step[:, None] * rates)
        span -= step
    tl.store(da + mine, drates, inside)
