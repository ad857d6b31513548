"""SAM, the recipes and the detectors."""

import cProfile
import pstats
from dataclasses import astuple
from functools import partial

import numpy as np
import torch
from measure import once, report, scene, seconds, write_dataset
from torch.utils.flop_counter import FlopCounterMode

import popout
from popout.data.dataset import open_dataset
from popout.labeling.recipes.strokes.recipe import StrokesConfig
from popout.labeling.sam import Prompt, Sam, sam_folder
from popout.models.base import Inputs
from popout.models.inputs import GEOMETRY_CHANNELS
from popout.models.registry import DEFAULT_MODEL, MODELS
from popout.runtime.memory import keep_freed_memory

TINY = StrokesConfig().sam
_STAGES = "hha", "embed", "decode", "superpixels", "extend", "fuse", "refine"


@torch.inference_mode()
def sam(folder, data):
    import transformers

    transformers.logging.set_verbosity_error()
    photo, points = scene((480, 640))[0], np.array([[190, 190], [350, 200], [440, 170], [500, 290]])
    fast = Sam.from_pretrained(TINY)
    model = transformers.Sam2Model.from_pretrained(sam_folder(TINY))
    processor = transformers.Sam2Processor(transformers.Sam2ImageProcessor())

    def ours():
        return (
            fast.decode(fast.embed([photo])[0], [Prompt(points, np.ones(4, bool))] * 3)[0].logits[1]
            > 0
        )

    def theirs():
        inputs = processor(images=photo, input_points=[[points.tolist()] * 3], return_tensors="pt")
        return model(**inputs).pred_masks[0, 0, 0].numpy() > 0

    mine, other = ours(), theirs()
    note = f"In {fast.dtype}; the masks' IoU is {(mine & other).sum() / (mine | other).sum():.3f}."
    report(
        "SAM 2.1 tiny, one image and three prompts",
        seconds(ours),
        "transformers",
        seconds(theirs, 2),
        note,
    )


def recipes(folder, data):
    """On `--data`, with each recipe's mean IoU if it has masks; or else on the demo photo."""
    found = open_dataset(
        data or write_dataset(folder, (480, 640), 2), ["depth", "scribble", "mask"]
    )
    times, profile = {}, cProfile.Profile()
    for recipe in ("strokes", "paper"):
        labeler, scores, times[recipe] = popout.Labeler(recipe, TINY), [], 0
        labeler(*(scene((240, 320))[index] for index in (0, 2, 1)))
        if recipe == "paper":
            profile.enable()
        for sample in found.samples:
            frame = sample.read(found.depth_options, scribble=True)
            took, label = once(partial(labeler.label_scene, frame))
            times[recipe] += took / len(found.samples)
            if data and sample.masks:
                truth = sample.read_mask(frame.size)
                scores.append((truth & label.mask).sum() / (truth | label.mask).sum())
        if scores:
            print(f"{recipe} recipe: mean IoU {np.mean(scores):.4f} on {len(scores)} images")
    profile.disable()
    report("An image by the strokes recipe", times["strokes"], "the paper's", times["paper"])
    spent = {
        key[2]: row[3] for key, row in pstats.Stats(profile).stats.items() if "popout" in key[0]
    }
    print(
        "SAM-PAG's stages:",
        ", ".join(f"{n} {spent.get(n, 0) / len(found.samples):.3f} s" for n in _STAGES),
    )


def bare_inputs(model, batch=1):
    device, size = next(model.parameters()).device, model.config.size
    return Inputs(
        torch.rand(batch, 3, size, size, device=device),
        torch.rand(batch, model.config.depth_channels, size, size, device=device),
    )


def bare(detector):
    """The network's own passes, on prepared input."""
    size, geometry, steps = astuple(detector.backend.interface)
    rgb, depth = (
        np.ones((1, n, size, size), "f4") for n in (3, GEOMETRY_CHANNELS if geometry else 1)
    )
    denoise = detector.backend.denoiser(rgb, depth)
    for _ in range(max(steps, 1)):
        denoise(depth[:, :1], np.zeros(1, "f4"))


def models(folder, data):
    """In PyTorch, with untrained weights, which timing does not need."""
    keep_freed_memory()  # as the command does
    photo, depth, _ = scene((480, 640))
    for name, kind in MODELS.items():
        detector = popout.Detector(kind.build(kind.config, False))
        took = seconds(partial(detector, photo, depth), 20 if name == DEFAULT_MODEL else 3)
        with FlopCounterMode(display=False) as counter:
            bare(detector)
        count = sum(weight.numel() for weight in detector.backend.model.parameters())
        print(
            f"{name}: {count / 1e6:.1f} M parameters, {counter.get_total_flops() / 1e9:.0f} GFLOP "
            f"outside scans and FFTs, {took:.3f} s an image"
        )
