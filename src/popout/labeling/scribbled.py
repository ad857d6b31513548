"""Which photos have strokes. The others are waiting for them, which is no failure."""

import os
from pathlib import Path

from popout.data.dataset import DataSet, Sample
from popout.data.scribbles import decode_scribble
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import cores, in_threads


def drop_empty_scribbles(data: DataSet) -> None:
    """Afterwards a sample whose scribble has no strokes has no scribble."""
    drawn = [sample for sample in data.samples if sample.scribbles]
    for sample, is_empty in zip(drawn, in_threads(_is_empty, drawn, cores()), strict=True):
        if is_empty:
            sample.scribbles = []


def note_left_out(data: DataSet, used: int) -> None:
    if left_out := len(data.samples) - used:
        data.notes.append(
            f"{data.root}: using {used} of {len(data.samples)} photos; {left_out} without a "
            f"scribble {'is' if left_out == 1 else 'are'} left out"
        )


def _is_empty(sample: Sample) -> bool:
    try:
        scribble = sample.scribble()
        if isinstance(scribble, Path) and os.path.getsize(scribble) == 0:
            return True
        pixels, _ = decode_scribble(scribble)
        has_own_size = pixels.size > 1  # or else only the photo can tell where its shapes lie
        return has_own_size and not pixels.any()
    except (PopoutError, OSError):
        return False  # it is reported when its turn comes
