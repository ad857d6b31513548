"""Whole commands, each in a process of its own, and the two Python objects."""

import json
from functools import partial

import cv2
from measure import (
    blob,
    in_turns,
    once,
    popout_command,
    python,
    report,
    scene,
    seconds,
    write_dataset,
)
from networks import bare
from peers import peer_scores

import popout
from popout.runtime.memory import keep_freed_memory

VERBS = "label", "train", "predict", "evaluate", "check"
SIZES = {"320x240": (240, 320), "12 megapixels": (3000, 4000)}


def evaluate(folder, data):
    names = [f"{index}.png" for index in range(600)]
    for kind in ("mask", "maps"):
        (folder / kind).mkdir()
    for index, name in enumerate(names):
        for kind, pixels in zip(("mask", "maps"), blob((480, 640), index), strict=True):
            cv2.imwrite(str(folder / kind / name), pixels)
    ours, memory = popout_command(
        "evaluate", folder / "maps", folder / "mask", "--json", folder / "s.json"
    )
    pairs = (
        [cv2.imread(str(folder / kind / name), 0) for kind in ("maps", "mask")] for name in names
    )
    theirs, wanted = once(partial(peer_scores, pairs))
    got = json.loads((folder / "s.json").read_text())
    gap = max(abs(got[name] - value) for name, value in wanted.items())
    assert gap < 1e-4
    report(
        "evaluate, 600 maps",
        ours,
        "PySODMetrics",
        theirs,
        f"{memory:.0f} MB; scores within {gap:.0e}.",
    )


def predict(folder, data):
    keep_freed_memory()  # as the command does
    root = write_dataset(folder / "data", (480, 640), 50)
    detector = popout.Detector.from_pretrained()
    ours, passes = in_turns(
        partial(popout.predict, root, folder / "out", model=detector),
        lambda: [bare(detector) for _ in range(50)],
    )
    report("predict, 50 images", ours, "bare passes", passes, f"{ours / passes - 1:.0%} more.")


def startup(folder, data):
    root = write_dataset(folder / "data", (480, 640), 1)
    print(f"--help: {min(popout_command('--help')[0] for _ in range(3)):.3f} s")
    libraries = {
        "predict": "import onnxruntime",
        "label": "import torch, numba; from transformers import Sam2Model",
    }
    for verb, line in libraries.items():
        first, memory = min(popout_command(verb, root, "-o", folder / verb) for _ in range(3))
        imports = min(python("-c", f"import cv2; {line}")[0] for _ in range(2))
        print(
            f"First result of {verb}: {first:.2f} s, {memory:.0f} MB; imports take {imports:.2f} s"
        )


def _run_verbs(root, title, verbs=VERBS, options=None):
    for verb in verbs:
        arguments = [root, "-o", root.with_name(f"{root.name} {verb}")]
        if verb == "evaluate":
            arguments = [root / "maps", root / "mask"]
        if verb == "train":
            arguments += ["--supervision", "mask", "--max-steps", 2]
        took, memory = popout_command(verb, *arguments, *(options or {}).get(verb, []))
        print(f"{verb}, {title}: {took:.1f} s, {memory:.0f} MB", flush=True)


def commands(folder, data):
    """`train` is timed to the end of its second step."""
    for name, size in SIZES.items():
        for count in (1, 100):
            _run_verbs(write_dataset(folder / f"{name} {count}", size, count), f"{count} x {name}")


def objects(folder, data):
    detector, labeler = popout.Detector.from_pretrained(), popout.Labeler()
    for name, size in SIZES.items():
        photo, depth, scribble = scene(size)
        labeler(photo // 2, scribble, depth)
        took = (
            seconds(partial(detector, photo, depth)),
            once(partial(labeler, photo, scribble, depth))[0],
        )
        print(f"{name}: Detector {took[0]:.2f} s, Labeler {took[1]:.2f} s")


def memory(folder, data):
    """Growth with the number of images is measured with toy models, beside which it would show."""
    import transformers

    _run_verbs(
        write_dataset(folder / "huge", (6000, 8000), 1), "48 megapixels", ["label", "predict"]
    )
    sizes = {"image_size": 128, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    toy = transformers.SamConfig(vision_config=sizes, prompt_encoder_config={"image_size": 128})
    transformers.SamModel(toy).save_pretrained(folder / "sam")
    for count in (300, 3000):
        options = {
            "label": ["--sam", folder / "sam"],
            "train": ["--model", "casgnn", "--backbone", "light", "--size", 64],
            "predict": ["--model", folder / f"{count} train"],
        }
        _run_verbs(
            write_dataset(folder / str(count), (120, 160), count),
            f"{count} images",
            options=options,
        )
