"""The batch of any training step, as a function of the step alone, so a run resumes exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from popout.models.backbones import Backbone
from popout.models.base import Inputs, Targets, input_planes
from popout.runtime.cache import digest, seed_from
from popout.runtime.files import replacing
from popout.training import augment
from popout.training.config import TrainConfig
from popout.training.examples import Example, Planes
from popout.training.synthetic import empty_scene, twin_scene

_DEPTH_DROPOUT = 0.15


@dataclass(frozen=True)
class Batch:
    """`views` name the photos as the network sees them, if they will be seen again."""

    inputs: Inputs
    targets: Targets
    views: list[str] | None

    def to(self, device: torch.device) -> tuple[Inputs, Targets]:
        rgb, depth, _ = self.inputs
        return Inputs(rgb.to(device), depth.to(device)), Targets(
            *(t.to(device) for t in self.targets)
        )


def collate(examples: Sequence[Planes], weights: Sequence[float], views: list[str] | None) -> Batch:
    size = len(examples[0].rgb)
    rgb, depth = zip(*(input_planes(p.rgb, p.nearness, size) for p in examples), strict=True)
    label = torch.from_numpy(np.array([[planes.label] for planes in examples])) / 255
    scribble = torch.from_numpy(np.array([[planes.scribble] for planes in examples]))
    inputs = Inputs(torch.stack(rgb), torch.stack(depth))
    return Batch(inputs, Targets(label, scribble, torch.tensor(weights)), views)


@dataclass(frozen=True)
class Batches:
    examples: list[Example]
    config: TrainConfig
    size: int
    rank: int = 0
    processes: int = 1

    @property
    def per_epoch(self) -> int:
        return -(-len(self.examples) // (self.config.batch_size * self.processes))

    def __getitem__(self, step: int) -> Batch:
        config, (epoch, index) = self.config, divmod(step, self.per_epoch)
        order = np.random.default_rng([config.seed, epoch]).permutation(len(self.examples))
        count = min(config.batch_size, -(-len(order) // self.processes))
        first = (index * self.processes + self.rank) * count
        chosen = [self.examples[i] for i in order.take(range(first, first + count), mode="wrap")]
        view = epoch % config.views if config.views else epoch
        weights = [
            0.25 + 0.75 * e.confidence**2 if config.weigh_by_confidence else 1.0 for e in chosen
        ]
        views = [digest(example.key, view) for example in chosen] if config.views else None
        return collate(
            [self._augmented(example, view, epoch) for example in chosen], weights, views
        )

    def _augmented(self, example: Example, view: int, epoch: int) -> Planes:
        """The photo depends only on the view; what happens to depth is new in every epoch."""
        config = self.config
        fixed = np.random.default_rng(seed_from(config.seed, example.key, "view", view))
        fresh = np.random.default_rng(seed_from(config.seed, example.key, "epoch", epoch))
        has_depth = not config.depth_faults or fresh.random() > _DEPTH_DROPOUT
        flip = (seed_from(config.seed, example.key) + view) % 2 == 1  # so two views see both sides
        planes = augment.moved(augment.squared(example.read(), self.size), config, flip, fixed)
        kind = fixed.random()
        if kind < config.empty_share:
            planes, has_depth = empty_scene(planes, fixed), fresh.random() < 0.5
        elif kind < config.empty_share + config.twin_share:
            planes = twin_scene(planes, fixed, has_depth)
        nearness = planes.nearness if has_depth else np.full_like(planes.nearness, np.nan)
        return planes._replace(
            rgb=augment.jittered(planes.rgb, config.jitter, fixed),
            nearness=augment.with_faults(nearness, fresh) if config.depth_faults else nearness,
        )


class FrozenFeatures:
    """Keeps a frozen backbone's output for each view on disk, as bfloat16."""

    def __init__(self, backbone: Backbone, folder: Path) -> None:
        self._backbone, self._folder = backbone, folder

    def __call__(self, rgb: Tensor, views: list[str] | None) -> Tensor | None:
        if views is None or not self._backbone.has_frozen_part:
            return None
        paths = [self._folder / f"{view}.npy" for view in views]
        for image, path in zip(rgb, paths, strict=True):
            if not path.exists():  # one at a time, so that the rest of a batch changes nothing
                features = self._backbone.frozen_features(image[None])[0].bfloat16()
                with replacing(path) as draft, open(draft, "wb") as file:
                    np.save(file, features.view(torch.int16).cpu().numpy())
        stored = torch.from_numpy(np.stack([np.load(path, mmap_mode="r") for path in paths]))
        return stored.view(torch.bfloat16).to(rgb.device)
