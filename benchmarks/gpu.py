"""Checks and times the GPU path with random weights, so it downloads nothing.

`--small` shrinks every model, which lets the script itself be tried on a CPU.
"""

import sys
from dataclasses import replace
from functools import partial

import torch
import transformers
from measure import scene, seconds
from networks import bare_inputs
from operations import PAPER_SHAPES, run_scan, scan_inputs

import popout
from popout.data.scene import read_scene
from popout.labeling.recipes.paper import PaperConfig, label_by_paper
from popout.labeling.sam import Sam
from popout.models.base import Targets
from popout.models.s2diff.config import S2DiffConfig
from popout.models.s2diff.model import S2Diff
from popout.ops.scan import selective_scan
from popout.ops.scan.reference import reference_scan
from popout.runtime.device import autocast, pick_device

DEVICE, SMALL = pick_device(), "--small" in sys.argv


def show(work, job):
    def finished():
        job()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    took = seconds(finished, 1 if SMALL else 5)
    print(
        f"{work}: {took:.4f} s, {torch.cuda.max_memory_allocated() / 1e9:.1f} GB on the GPU",
        flush=True,
    )


def scans():
    for shape in [(5, 24, 6)] if SMALL else PAPER_SHAPES:
        inputs, order = case = scan_inputs(*shape, DEVICE)
        outputs = [function(*inputs, order) for function in (selective_scan, reference_scan)]
        results = [(y, *torch.autograd.grad(y.square().sum(), inputs)) for y in outputs]
        for got, wanted in zip(*results, strict=True):
            assert (got - wanted).abs().max() < 1e-3 * wanted.abs().max()
        for backward in (False, True):
            show(
                f"Scan {shape}, forward{' and backward' * backward}",
                partial(run_scan, selective_scan, [case], backward),
            )


def detector():
    config = (
        replace(S2DiffConfig(), backbone="light", size=32, widths=(8, 16))
        if SMALL
        else S2DiffConfig()
    )
    model = S2Diff(config, False).to(DEVICE, memory_format=torch.channels_last)
    for backbone in model.backbones:
        backbone.recompute_activations()
    optimizer, inputs = (
        torch.optim.AdamW(model.parameters(), 1e-4, fused=True),
        bare_inputs(model, 8),
    )
    targets = Targets(inputs.depth.round(), (inputs.depth * 3).byte(), torch.ones(8, device=DEVICE))

    def step():
        with autocast(DEVICE):
            loss = model(inputs, targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        assert loss.isfinite()

    show("A training step of 8", step)
    show("An image at 10 steps", partial(popout.Detector(model), *scene((480, 640))[:2]))


def labelling():
    huge = {
        "hidden_size": 1280,
        "num_hidden_layers": 32,
        "num_attention_heads": 16,
        "global_attn_indexes": [7, 15, 23, 31],
    }
    vision = (
        {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1} if SMALL else huge
    )
    sam = Sam(transformers.SamModel(transformers.SamConfig(vision_config=vision)))
    frame = read_scene(*scene((480, 640)))
    show(
        "SAM-PAG with superpixels, without the CRF",
        partial(label_by_paper, sam, frame, frame.scribble, PaperConfig(crf=False)),
    )


if __name__ == "__main__":
    if DEVICE.type != "cuda" and not SMALL:
        sys.exit("There is no GPU. Add --small to try the script on a CPU.")
    scans()
    detector()
    labelling()
