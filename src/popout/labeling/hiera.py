"""SAM 2's image encoder, run in pieces that fit a processor's cache.

The weights and blocks are those of `transformers`; only the order of work differs.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.ops.attention import attention

_CPU_TOKENS = 4096  # tokens of a band, at stride 4


class _Attention(nn.Module):
    """Stands in for a block's attention, which also computes a score matrix that it drops."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.qkv, self.proj = original.qkv, original.proj
        self.heads, self.pool = original.num_attention_heads, original.query_stride

    def forward(self, hidden_states: Tensor) -> Tensor:
        query, key, value = self.qkv(hidden_states).chunk(3, dim=-1)
        if self.pool:
            query = F.max_pool2d(query.contiguous().permute(0, 3, 1, 2), self.pool)
            query = query.permute(0, 2, 3, 1)
        shape = query.shape
        query, key, value = (
            part.flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (query, key, value)
        )
        return self.proj(attention(query, key, value).transpose(1, 2).reshape(shape))


class _InStrips(nn.Module):
    """Applies a per-token layer a few rows at a time."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, tokens: Tensor) -> Tensor:
        if not tokens.is_cpu:
            return self.layer(tokens)
        return torch.cat([self.layer(strip) for strip in tokens.split(16, dim=1)], dim=1)


class HieraEncoder(nn.Module):
    """Maps pixels [B, 3, S, S] to the decoder's inputs at strides 4, 8 and 16, channels last."""

    position: Tensor
    offset: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        backbone, decoder = model.vision_encoder.backbone, model.mask_decoder
        self.stem, self.blocks = backbone.patch_embed, backbone.blocks
        self.stage_ends = backbone.stage_ends
        for block in self.blocks:
            block.attn, block.mlp = _Attention(block.attn), _InStrips(block.mlp)
        side = model.config.prompt_encoder_config.image_size // 4
        self.register_buffer("position", backbone._get_pos_embed((side, side)).contiguous())
        self.register_buffer("offset", model.no_memory_embedding.detach())
        neck = list(reversed(model.vision_encoder.neck.convs))
        self.heads = nn.ModuleList(
            [
                _as_one_linear(neck[0], decoder.conv_s0),
                _as_one_linear(neck[1], decoder.conv_s1),
                _as_one_linear(neck[2]),
                _as_one_linear(neck[3]),
            ]
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        tokens = self.stem(pixels.contiguous(memory_format=torch.channels_last)) + self.position
        # Until stride 16 no window crosses a multiple of 8 rows, so bands are independent.
        rows = max(_CPU_TOKENS // tokens.shape[2] // 8, 1) * 8 if tokens.is_cpu else tokens.shape[1]
        local = self.stage_ends[1] + 2
        bands = [self._run(band, 0, local) for band in tokens.split(rows, dim=1)]
        *early, tokens = (torch.cat(parts, dim=1) for parts in zip(*bands, strict=True))
        fine, middle, coarse, top = early + self._run(tokens, local, len(self.blocks))[:-1]
        top = top.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)
        return [fine, middle, coarse + top + self.offset]

    def _run(self, tokens: Tensor, start: int, stop: int) -> list[Tensor]:
        """The projected output of each stage that ends on the way, and then the last tokens."""
        levels = []
        for index in range(start, stop):
            tokens = self.blocks[index](tokens)
            if index in self.stage_ends:
                levels.append(self.heads[self.stage_ends.index(index)](tokens))
        return [*levels, tokens]


def _as_one_linear(first: Any, second: Any = None) -> nn.Linear:
    """Folds one or two 1x1 convolutions in a row into a linear layer."""
    weight, bias = first.weight.flatten(1), first.bias
    if second is not None:
        outer = second.weight.flatten(1)
        weight, bias = outer @ weight, outer @ bias + second.bias
    linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    linear.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    return linear
