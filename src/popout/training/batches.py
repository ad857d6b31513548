"""The batch of any training step, as a function of the step alone, so a run resumes exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from popout.models.base import Inputs, ModelConfig, Targets
from popout.models.inputs import input_planes
from popout.runtime.cache import seed_from
from popout.training import augment
from popout.training.config import TrainConfig
from popout.training.examples import Example, Planes
from popout.training.variety import varied


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    targets: Targets

    def to(self, device: torch.device) -> tuple[Inputs, Targets]:
        inputs = Inputs(*(tensor.to(device) for tensor in self.inputs))
        return inputs, Targets(*(tensor.to(device) for tensor in self.targets))


def collate(examples: Sequence[Planes], weights: Sequence[float], model: ModelConfig) -> Batch:
    prepared = [input_planes(p.rgb, p.nearness, model.size, model.geometry) for p in examples]
    label = torch.from_numpy(np.array([[planes.label] for planes in examples])) / 255
    scribble = torch.from_numpy(np.array([[planes.scribble] for planes in examples]))
    inputs = Inputs(*(torch.from_numpy(np.stack(part)) for part in zip(*prepared, strict=True)))
    return Batch(inputs, Targets(label, scribble, torch.tensor(weights)))


@dataclass(frozen=True)
class Batches:
    examples: list[Example]
    config: TrainConfig
    model: ModelConfig
    rank: int = 0
    processes: int = 1

    @cached_property
    def _showings(self) -> list[tuple[Example, int, int]]:
        """What an epoch holds: an example, which of its repeats this is, and how many it has."""
        counts = [self.config.depth_repeats if e.has_depth else 1 for e in self.examples]
        return [(e, i, n) for e, n in zip(self.examples, counts, strict=True) for i in range(n)]

    @property
    def per_epoch(self) -> int:
        return -(-len(self._showings) // (self.config.batch_size * self.processes))

    def __getitem__(self, step: int) -> Batch:
        config, (epoch, index) = self.config, divmod(step, self.per_epoch)
        order = np.random.default_rng([config.seed, epoch]).permutation(len(self._showings))
        count = min(config.batch_size, -(-len(order) // self.processes))
        first = (index * self.processes + self.rank) * count
        chosen = [self._showings[i] for i in order.take(range(first, first + count), mode="wrap")]
        planes = [self._augmented(e, epoch * repeats + repeat) for e, repeat, repeats in chosen]
        weights = [
            0.25 + 0.75 * e.confidence**2 if config.weigh_by_confidence else 1.0 for e, *_ in chosen
        ]
        return collate(planes, weights, self.model)

    def _augmented(self, example: Example, turn: int) -> Planes:
        """The example as it is seen for the `turn`-th time."""
        config = self.config
        rng = np.random.default_rng(seed_from(config.seed, example.key, turn))
        flip = (seed_from(config.seed, example.key) + turn) % 2 == 1  # so two turns see both sides
        planes = augment.squared(example.read(), self.model.size)
        planes = augment.random_affine(planes, config, flip, rng)
        return varied(
            planes, lambda: self.examples[rng.integers(len(self.examples))].read(), config, rng
        )
