"""Finding labels that the rest of a data set contradicts, such as one that floods a table.

A pretrained backbone gives patches that show the same thing nearly the same features. A label is
doubted if its patches' look-alikes in other photos are mostly labelled the other way. Something
that no other photo shows has no look-alikes, so it is never doubted.
"""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from popout.data.images import resize
from popout.models.base import SaliencyModel
from popout.models.inputs import input_planes
from popout.runtime.device import autocast
from popout.runtime.files import write_bytes
from popout.runtime.jobs import for_each
from popout.runtime.progress import counted, say
from popout.training.examples import Example

_FEWEST_PHOTOS = 5
_NEIGHBOURS = 12  # the most similar photos are the witnesses
_WIDTH = 256  # features are projected to this, at random
_ALIKE = 0.6  # cosine between two patches that show the same thing
_DECIDING = 2  # the closest look-alikes decide, each from another photo
_DISAGREEMENT = 0.6  # between their label and a patch's own, of 1
_DOUBTFUL = 0.35  # contradicted share of a label, beyond the set's median
_LEAST_AREA = 0.04  # of the photo: that share is of no less, as a few patches decide nothing


class _Patches(NamedTuple):
    """Unit `features` [N, C], and the share `label` [N] of each patch that is object."""

    features: np.ndarray
    label: np.ndarray


def without_doubted(
    examples: list[Example], model: SaliencyModel, device: torch.device
) -> list[Example]:
    """The examples to learn from. It names the others."""
    doubted = _doubted(examples, model, device)
    if doubted:
        say(
            f"Leaving out {counted(len(doubted), 'doubtful label')}; mend the strokes, or set "
            "train.doubt_labels = false to learn from every label:",
            *(f"{example.photo}: other photos contradict its label" for example in doubted),
        )
    return [example for example in examples if example not in doubted]


def _doubted(examples: list[Example], model: SaliencyModel, device: torch.device) -> list[Example]:
    """The most contradicted first."""
    photos = np.array([example.photo_key for example in examples])
    if len(set(photos)) < _FEWEST_PHOTOS:
        return []
    model.to(device).eval()

    def describe(index: int) -> tuple[int, np.ndarray]:
        patches = _describe(examples[index], model, device)
        _write(_path(examples[index]), patches)
        return index, patches.features.mean(axis=0)

    described = sorted(for_each(range(len(examples)), "Describing labels", describe)[0])
    gists = np.array([gist / np.linalg.norm(gist) for _, gist in described])

    def judge(index: int) -> tuple[int, float]:
        similar = np.argsort(-(gists @ gists[index]), kind="stable")
        others = similar[photos[similar] != photos[index]][:_NEIGHBOURS]
        own, *witnesses = (_read(_path(examples[each])) for each in (index, *others))
        return index, _contradicted_share(own, witnesses)

    shares = dict(for_each(range(len(examples)), "Comparing labels", judge)[0])
    limit = _DOUBTFUL + np.median(list(shares.values()))
    return [examples[i] for i in sorted(shares, key=lambda i: -shares[i]) if shares[i] > limit]


def _contradicted_share(own: _Patches, witnesses: list[_Patches]) -> float:
    """The area that the witnesses label the other way, over that of the label with their mends."""
    cosines, labels = [], []
    for witness in witnesses:
        alike = own.features @ witness.features.T
        cosines.append(alike.max(axis=1))
        labels.append(witness.label[alike.argmax(axis=1)])
    closest = np.argsort(cosines, axis=0)[-_DECIDING:]
    is_known = np.take_along_axis(np.array(cosines), closest, 0).min(axis=0) > _ALIKE
    verdict = np.take_along_axis(np.array(labels), closest, 0).mean(axis=0)
    is_wrong = is_known & (np.abs(verdict - own.label) > _DISAGREEMENT)
    return float(is_wrong.mean() / max(np.maximum(own.label, is_wrong).mean(), _LEAST_AREA))


@torch.no_grad()
def _describe(example: Example, model: SaliencyModel, device: torch.device) -> _Patches:
    planes = example.read()
    colour, _ = input_planes(planes.rgb, None, model.config.size, model.config.geometry)
    with autocast(device):
        maps = model.rgb_backbone.features(torch.from_numpy(colour)[None].to(device))[-1][0]
    seeded = torch.Generator().manual_seed(0)
    features = maps.float().cpu().flatten(1).T @ torch.randn(len(maps), _WIDTH, generator=seeded)
    label = resize(planes.label, (maps.shape[1], maps.shape[2])).ravel() / np.float32(255)
    return _Patches(F.normalize(features).numpy(), label)


def _path(example: Example) -> Path:
    return example.path.with_suffix(".patches")


def _write(path: Path, patches: _Patches) -> None:
    content = io.BytesIO()
    np.save(content, np.column_stack(patches).astype(np.float16))
    write_bytes(path, content.getvalue(), durable=False)


def _read(path: Path) -> _Patches:
    table = torch.from_numpy(np.load(path)).float().numpy()  # PyTorch widens much faster
    return _Patches(table[:, :-1], table[:, -1])
