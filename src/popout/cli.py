"""The command line. Each command hands its options to the Python verb of the same name."""

import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import popout
from popout.runtime.errors import PopoutError
from popout.runtime.memory import keep_freed_memory
from popout.runtime.progress import counted, printable, say

app = typer.Typer(
    help="Find the main object in a photo, with or without depth, and learn to from scribbles.",
    epilog="Example: popout predict photo.jpg -o out",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(part) for part in text.split(","))


Data = Annotated[
    Path,
    Argument(metavar="DATA", help="A folder with rgb/ and any of depth/, scribble/ and mask/."),
]
Output = Annotated[Path, Option("--output", "-o", help="The folder to write to.")]
Recipe = Annotated[
    str | None, Option(metavar="strokes|paper", help="How to label. Default: strokes.")
]
SamName = Annotated[
    str | None, Option(metavar="NAME_OR_DIR", help="SAM or SAM 2. Default: the recipe's own.")
]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Further settings; options win over it.")
]
Model = Annotated[
    str | None,
    Option(metavar="RUN|HUB_ID|FILE.onnx", help="A trained detector. Default: the shipped one."),
]
Device = Annotated[
    str | None, Option(metavar="cpu|cuda|cuda:N", help="Default: a GPU, if the runtime has one.")
]
DepthNear = Annotated[
    Any,
    Option(
        parser=str,
        metavar="bright|dark",
        help="Which end of the depth maps is near. Default: decided from the maps.",
    ),
]
DepthScale = Annotated[float | None, Option(help="Metres per depth unit, such as 0.001.")]
Camera = Annotated[
    Any, Option(parser=_numbers, metavar="FX,FY,CX,CY", help="The camera, in the photo's pixels.")
]


def _finish(summary: str, failures: list[str]) -> None:
    say(*failures, summary + (f"; {len(failures)} failed" if failures else ""))
    if failures:
        raise typer.Exit(1)


@app.command(epilog="Example: popout label data -o labels")
def label(
    data: Data,
    output: Output,
    recipe: Recipe = None,
    sam: SamName = None,
    config: Config = None,
    save: Annotated[
        str, Option(metavar="objects,coco,yolo", help="Also write each label's separate objects.")
    ] = "",
    device: Device = None,
    depth_near: DepthNear = None,
    depth_scale: DepthScale = None,
    intrinsics: Camera = None,
) -> None:
    """Turn scribbles into dense masks."""
    outcome = popout.label(**locals())
    _finish(
        f"Labelled {counted(outcome.done, 'image')}; look over {output / 'review.html'}",
        outcome.failures,
    )


@app.command(epilog="Example: popout train data -o run --from shipped")
def train(
    data: Annotated[
        list[Path], Argument(metavar="DATA...", help="Folders with rgb/, and scribble/ or mask/.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The run folder. Run again to resume.")],
    model: Annotated[
        str | None, Option(metavar="s2diff-fast|s2diff|casgnn", help="Default: s2diff-fast.")
    ] = None,
    backbone: Annotated[str | None, Option(metavar="NAME", help="A timm name or folder.")] = None,
    pretrained: Annotated[
        bool | None, Option(help="Start the backbone from published weights. Default: yes.")
    ] = None,
    size: Annotated[
        int | None, Option(metavar="PX", help="The side that images are resized to.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the data.")] = None,
    max_steps: Annotated[
        int | None, Option(metavar="N", help="Stop after this many batches.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="For each process. Default: 8.")
    ] = None,
    from_model: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="Fine-tune a run, a hub model, or 'shipped'."),
    ] = None,
    config: Config = None,
    supervision: Annotated[
        str | None,
        Option(metavar="scribble|mask", help="Default: scribbles, if every image has one."),
    ] = None,
    recipe: Recipe = None,
    sam: SamName = None,
    labels: Annotated[
        Path | None, Option(metavar="DIR", help="Use these labels instead of labelling.")
    ] = None,
    device: Device = None,
    depth_near: DepthNear = None,
    depth_scale: DepthScale = None,
    intrinsics: Camera = None,
) -> None:
    """Train a detector from scribbles or masks."""
    outcome = popout.train(**locals())
    _finish(
        f"Trained on {counted(outcome.done, 'image')}; see {output / 'report.html'}",
        outcome.failures,
    )


@app.command(epilog="Example: popout predict photo.jpg --depth depth.png -o out --save cutout")
def predict(
    source: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Photos, folders of photos, data sets, or videos."),
    ],
    output: Output,
    model: Model = None,
    depth: Annotated[Path | None, Option(metavar="FILE", help="A lone photo's depth map.")] = None,
    save: Annotated[
        str, Option(metavar="mask,cutout,overlay,box,objects,coco,yolo", help="Further outputs.")
    ] = "",
    background: Annotated[
        str | None, Option(metavar="COLOUR", help="Put cut-outs on it, such as white or #ffcc00.")
    ] = None,
    crop: Annotated[bool, Option("--crop", help="Crop cut-outs to their object.")] = False,
    format: Annotated[
        Any, Option(parser=str, metavar="png|webp|jpg", help="Of cut-outs and overlays.")
    ] = "png",
    stream: Annotated[
        bool, Option("--stream", help="Take a folder's photos as the frames of one sequence.")
    ] = False,
    pick: Annotated[
        Any, Option(parser=str, metavar="all|nearest|largest", help="Which objects to keep.")
    ] = "all",
    max_distance: Annotated[
        float | None, Option(metavar="METRES", help="Drop objects farther from the camera.")
    ] = None,
    min_height: Annotated[
        float | None, Option(metavar="METRES", help="Drop objects flatter on their table or wall.")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="Sampling steps. Default: the model's own.")
    ] = None,
    device: Device = None,
    depth_near: DepthNear = None,
    depth_scale: DepthScale = None,
    intrinsics: Camera = None,
) -> None:
    """Write a saliency map for each photo."""
    outcome = popout.predict(**locals())
    _finish(f"Wrote {counted(outcome.done, 'map')} to {output}", outcome.failures)


@app.command(epilog="Example: popout export run -o model.onnx")
def export(
    model: Annotated[str, Argument(metavar="MODEL", help="A run, a hub model, or 'shipped'.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")
    ],
    int8: Annotated[
        bool, Option("--int8", help="Round a transformer's weights: smaller and faster.")
    ] = False,
) -> None:
    """Write a model as one ONNX file, which runs without PyTorch."""
    say(f"Wrote {popout.export(**locals())}")


@app.command(epilog="Example: popout evaluate out data/mask --report scores.html")
def evaluate(
    predictions: Annotated[
        list[Path], Argument(metavar="PREDICTIONS...", help="A folder of maps for each method.")
    ],
    masks: Annotated[
        Path, Argument(metavar="MASKS", help="True masks, a data set, or a folder of data sets.")
    ],
    json: Annotated[Path | None, Option(metavar="FILE.json", help="Write the scores.")] = None,
    table: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table as .md, .csv or .tex.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write curves and worst cases.")
    ] = None,
) -> None:
    """Score saliency maps against true masks."""
    evaluation = popout.evaluate(**locals())
    print(evaluation)
    _finish(
        f"Scored {counted(sum(row.count for row in evaluation.rows), 'map')}", evaluation.failures
    )


@app.command(epilog="Example: popout check train-set test-set")
def check(
    data: Data,
    other: Annotated[
        Path | None,
        Argument(metavar="[OTHER]", help="A second set, to find images that both hold."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", help="The folder for the contact sheet.")
    ] = Path("popout-check"),
    depth_near: DepthNear = None,
    depth_scale: DepthScale = None,
    intrinsics: Camera = None,
) -> None:
    """Say how a data set is read and what is wrong with it."""
    findings = popout.check(**locals())
    print(*map(printable, findings.lines), sep="\n")
    _finish(f"Wrote {findings.sheet}", findings.failures)


@app.command(epilog="Example: popout annotate data")
def annotate(
    data: Data,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1; 0 takes a free one.")] = 8765,
    sam: SamName = None,
    model: Model = None,
    device: Device = None,
    depth_near: DepthNear = None,
    depth_scale: DepthScale = None,
    intrinsics: Camera = None,
) -> None:
    """Draw scribbles in the browser and see their masks at once."""
    popout.annotate(**locals())


@app.command(epilog="Example: popout demo -o demo")
def demo(output: Output = Path("popout-demo"), device: Device = None) -> None:
    """Label, train and predict on one real RGB-D photo."""
    say(f"Wrote {popout.demo(output, device=device)}")


def main() -> None:
    keep_freed_memory()
    # Pillow warns from 89 megapixels on; the limit that counts is ours.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
    try:
        app(prog_name="popout")
    except (PopoutError, OSError) as error:
        print(printable(f"popout: {error}"), file=sys.stderr)
        sys.exit(2)
