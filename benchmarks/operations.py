"""The scan, the CRF and HHA beside their peers."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from measure import extra_megabytes, once, report, scene, seconds
from peers import peer_crf

from popout.data.scene import read_scene
from popout.labeling.recipes.paper import crf_kernels, superpixels
from popout.ops import hha as encoding
from popout.ops.crf import dense_crf
from popout.ops.scan import four_directions, selective_scan

PAPER_SHAPES = (
    (88, 128, 16),
    (44, 256, 32),
    (22, 640, 80),
    (11, 1024, 128),
)  # side, channels, states


def scan_inputs(side, channels, states, device="cpu"):
    torch.manual_seed(0)
    length = side * side
    tensors = (
        torch.randn(1, length, channels),
        torch.randn(1, 4, length, channels) - 4,
        -torch.arange(1.0, states + 1).repeat(4, channels, 1),
        torch.randn(1, 4, length, states),
        torch.randn(1, 4, length, states),
    )
    return [t.to(device).requires_grad_() for t in tensors], four_directions(
        side, side, torch.device(device)
    )


def _on_sequences(scan, x, delta, a, b, c, order):
    """Lets a one-direction scan do the same job, with the directions as its batch."""
    k = torch.arange(4)[:, None]
    y = scan(x[0, order], F.softplus(delta[0, k, order]), a, b[0, k, order], c[0, k, order])
    return y[k, order.argsort(dim=1)].sum(0, keepdim=True)


def _mambapy(x, step, a, b, c):
    from mambapy.pscan import pscan

    states = pscan(torch.exp(step[..., None] * a[:, None]), (step * x)[..., None] * b[:, :, None])
    return (states @ c[..., None])[..., 0]


def _loop(x, step, a, b, c):
    h, outputs = 0, []
    for xt, st, bt, ct in zip(x.unbind(1), step.unbind(1), b.unbind(1), c.unbind(1), strict=True):
        h = torch.exp(st[..., None] * a) * h + (st * xt)[..., None] * bt[:, None]
        outputs.append((h @ ct[..., None])[..., 0])
    return torch.stack(outputs, dim=1)


def run_scan(function, cases, backward):
    results = []
    for inputs, order in cases:
        with torch.set_grad_enabled(backward):
            y = function(*inputs, order)
        results += torch.autograd.grad(y.sum(), inputs[2]) if backward else [y]
    return results


def scan(folder, data):
    cases = [scan_inputs(*shape) for shape in PAPER_SHAPES]
    peers = {
        "mambapy": partial(_on_sequences, _mambapy),
        "a PyTorch loop": partial(_on_sequences, _loop),
    }
    for backward in (False, True):
        job = partial(run_scan, selective_scan, cases, backward)
        ours, wanted = seconds(job, 7), job()
        work = f"Scan, forward{' and backward' * backward}"
        memory = extra_megabytes(job)
        for name, function in peers.items():
            theirs = partial(run_scan, function, cases, backward)
            took, got = once(theirs)
            for one, other in zip(got, wanted, strict=True):
                assert (one - other).abs().max() < 1e-3 * other.abs().max()
            note = (
                f"Memory {memory:.0f} MB against {extra_megabytes(theirs):.0f} MB."
                if name == "mambapy"
                else ""
            )
            report(work, ours, name, min(took, once(theirs)[0]), note)
        updates = sum(
            4 * side * side * channels * states for side, channels, states in PAPER_SHAPES
        )
        print(f"{work}: {updates / ours / 1e9:.1f} billion state updates a second")


def crf(folder, data):
    frame = read_scene(*scene((480, 640))[:2])
    kernels = crf_kernels([frame.rgb, encoding.hha(frame.depth.metres, frame.depth.camera)])
    logits = np.where(np.roll(frame.depth.metres, 4, axis=1) < 2.7, 1, -1) * np.log(0.7 / 0.3)
    ours, theirs = (partial(function, logits, kernels, 10) for function in (dense_crf, peer_crf))
    agreement = ((ours() > 0.5) == (theirs() > 0.5)).mean()
    assert agreement >= 0.995
    report(
        "Dense CRF, 640x480",
        seconds(ours, 7),
        "pydensecrf2",
        seconds(theirs),
        f"{agreement:.2%} agree.",
    )


def hha(folder, data):
    frame = read_scene(*scene((480, 640))[:2])
    ours = seconds(partial(encoding.hha, frame.depth.metres, frame.depth.camera), 9)
    report("HHA, 640x480", ours, "SLIC", seconds(partial(superpixels, frame.rgb, 70)))
