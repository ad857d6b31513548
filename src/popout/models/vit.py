"""A plain ViT as a source of feature maps, with an optional frozen part."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.models.layers import resized
from popout.models.pretrained import create
from popout.ops.attention import attention

STRIDE = 16  # the input is resized so that tokens fall on this grid, whatever the patch size
_TAPS = 3


class VitLevels(nn.Module):
    """A plain ViT. Every level is made from three evenly spaced blocks, ending with the last."""

    def __init__(
        self, name: str, channels: int, size: int, levels: int, pretrained: bool, tuned: int | None
    ) -> None:
        super().__init__()
        with torch.device("meta"):
            patch = create(name, False).patch_embed.patch_size[0]
        self.side, self.levels = math.ceil(size / STRIDE) * patch, levels
        pretrained = pretrained or tuned is not None
        self.body = create(name, pretrained, in_chans=channels, img_size=self.side, num_classes=0)
        self.body.norm = self.body.fc_norm = self.body.attn_pool = None  # only a classifier's
        count = len(self.body.blocks)
        for block in self.body.blocks:
            if _QuickAttention.can_replace(getattr(block, "attn", None)):
                block.attn = _QuickAttention(block.attn)
        self.taps = sorted({math.ceil(count * (tap + 1) / _TAPS) for tap in range(_TAPS)})
        self.widths = [self.body.embed_dim * len(self.taps)] * levels
        self.frozen_blocks = 0 if tuned is None else max(count - tuned, 0)
        if self.frozen_blocks:
            self.body.requires_grad_(False)
            self.body.blocks[self.frozen_blocks :].requires_grad_(True)

    def forward(self, image: Tensor, frozen: Tensor | None = None) -> list[Tensor]:
        *tapped, tokens = (
            (self.frozen_features(image) if frozen is None else frozen).float().unbind(1)
        )
        tapped += self._run(tokens, self.frozen_blocks, len(self.body.blocks))
        patches = [part[:, self.body.num_prefix_tokens :] for part in tapped]
        joined = torch.cat([F.layer_norm(part, part.shape[-1:]) for part in patches], dim=2)
        if torch.is_autocast_enabled(joined.device.type):  # once, and not for each level
            joined = joined.to(torch.get_autocast_dtype(joined.device.type))
        return [
            joined.unflatten(1, self.body.patch_embed.grid_size).permute(0, 3, 1, 2)
        ] * self.levels

    def frozen_features(self, image: Tensor) -> Tensor:
        """Tokens [B, n, T, C]: the taps inside the frozen part, and then that part's output."""
        patches = self.body.patch_embed(resized(image, (self.side, self.side)))
        tokens = self.body.norm_pre(self.body._pos_embed(patches))
        return torch.stack(self._run(tokens, 0, self.frozen_blocks), dim=1)

    def _run(self, tokens: Tensor, start: int, stop: int) -> list[Tensor]:
        """The tokens at each tap from `start` up to `stop`, and then at `stop`."""
        tapped = []
        for index in range(start, stop):
            if index in self.taps:
                tapped.append(tokens)
            tokens = self.body.blocks[index](tokens)
        return [*tapped, tokens]


class _QuickAttention(nn.Module):
    """timm's attention layer, in its plainest form, around `ops.attention`."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads = original.qkv, original.proj, original.num_heads

    @staticmethod
    def can_replace(layer: Any) -> bool:
        return type(layer).__name__ == "Attention" and {"qkv", "proj"} == {
            name
            for name, part in layer.named_children()
            if not isinstance(part, nn.Identity | nn.Dropout)
        }

    def forward(self, tokens: Tensor, **no_mask: Any) -> Tensor:
        query, key, value = (
            self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        return self.proj(attention(query, key, value).transpose(1, 2).flatten(2))
