"""Tuning frozen linear layers through small low-rank updates (LoRA, Hu et al. 2021)."""

import torch
from torch import Tensor, nn


class _Updated(nn.Module):
    """A frozen layer plus `up @ down`, which starts at zero."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.layer, self.down = layer, nn.Linear(layer.in_features, rank, bias=False)
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        result, narrow = self.layer(rows), self.down(rows)
        result.addmm_(narrow, self.up.T.to(narrow.dtype))  # in place, which spares a wide copy
        return result.unflatten(0, tokens.shape[:-1])


def add_updates(module: nn.Module, rank: int) -> None:
    for name, layer in list(module.named_modules()):
        if isinstance(layer, nn.Linear):
            module.set_submodule(name, _Updated(layer, rank))


@torch.no_grad()
def fold_updates(module: nn.Module) -> None:
    """Adds each update into its layer, where it costs no time. The module cannot be saved after."""
    for name, updated in list(module.named_modules()):
        if isinstance(updated, _Updated):
            updated.layer.weight += updated.up @ updated.down.weight
            module.set_submodule(name, updated.layer)
