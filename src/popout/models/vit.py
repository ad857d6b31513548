"""A plain ViT as a source of feature maps, with an optional frozen part."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.models.layers import resized
from popout.models.low_rank import add_updates
from popout.models.pretrained import create
from popout.ops.attention import attention

STRIDE = 16  # the input is resized so that tokens fall on this grid, whatever the patch size
_TAPS = 3
_HINT_SHARE = 0.3  # of a token's spread, which is about 0.03 early in DINOv2 and would be swamped


class Tuning(NamedTuple):
    """Only the last `blocks` learn: in full, or through updates of this `rank` if it is not 0."""

    blocks: int
    rank: int


class VitLevels(nn.Module):
    """A plain ViT. Every level is made from three evenly spaced blocks, ending with the last."""

    def __init__(
        self,
        name: str,
        channels: int,
        size: int,
        levels: int,
        pretrained: bool,
        tuning: Tuning | None,
    ) -> None:
        super().__init__()
        with torch.device("meta"):
            patch = create(name, False).patch_embed.patch_size[0]
        self.side, self.levels = math.ceil(size / STRIDE) * patch, levels
        pretrained = pretrained or tuning is not None
        self.body = create(name, pretrained, in_chans=channels, img_size=self.side, num_classes=0)
        self.body.norm = self.body.fc_norm = self.body.attn_pool = None  # only a classifier's
        count = len(self.body.blocks)
        for block in self.body.blocks:
            if _QuickAttention.can_replace(getattr(block, "attn", None)):
                block.attn = _QuickAttention(block.attn)
        self.taps = sorted({math.ceil(count * (tap + 1) / _TAPS) for tap in range(_TAPS)})
        self.widths = [self.body.embed_dim * len(self.taps)] * levels
        frozen_blocks = max(count - tuning.blocks, 0) if tuning else 0
        self.hint_block = frozen_blocks
        if tuning:
            self.body.requires_grad_(False)
            for block in self.body.blocks[frozen_blocks:]:
                if tuning.rank:
                    add_updates(block, tuning.rank)
                else:
                    block.requires_grad_(True)

    def forward(self, image: Tensor, hint: Tensor | None = None) -> list[Tensor]:
        """`hint` [B, C, h, w] is added to the patches that enter `hint_block`."""
        body, patches = self.body, []
        tokens = body.patch_embed(resized(image, (self.side, self.side)))
        tokens = body.norm_pre(body._pos_embed(tokens))
        for index, block in enumerate(body.blocks):
            if hint is not None and index == self.hint_block:
                cells = resized(hint, body.patch_embed.grid_size).flatten(2).mT
                unit = _HINT_SHARE * tokens.std(dim=2, keepdim=True)
                tokens = tokens + unit * F.pad(cells, (0, 0, body.num_prefix_tokens, 0))
            tokens = block(tokens)
            if index + 1 in self.taps:
                patches.append(tokens[:, body.num_prefix_tokens :])
        joined = torch.cat([F.layer_norm(part, part.shape[-1:]) for part in patches], dim=2)
        if torch.is_autocast_enabled(joined.device.type):  # once, and not for each level
            joined = joined.to(torch.get_autocast_dtype(joined.device.type))
        return [joined.unflatten(1, body.patch_embed.grid_size).permute(0, 3, 1, 2)] * self.levels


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
        if torch.onnx.is_in_onnx_export():  # ONNX's operator splits the heads without a copy
            parts, heads = self.qkv(tokens).chunk(3, dim=2), self.heads
            mixed = torch.onnx.ops.attention(*parts, q_num_heads=heads, kv_num_heads=heads)[0]
            return self.proj(mixed)
        query, key, value = (
            self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        )
        return self.proj(attention(query, key, value).transpose(1, 2).flatten(2))
