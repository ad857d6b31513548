"""SAM's and SAM 2's mask decoder, on the layers that `transformers` loads.

It returns all four masks of a prompt from one pass, stays channels last, and does the work
that depends on the image alone once for all prompts.
"""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.data.objects import Box


class MaskDecoder(nn.Module):
    position: Tensor
    no_mask: Tensor
    output_tokens: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.net = decoder = model.mask_decoder
        position = model.get_image_wide_positional_embeddings()
        self.register_buffer("position", position[0].permute(1, 2, 0).contiguous().detach())
        self.register_buffer("no_mask", model.prompt_encoder.no_mask_embed.weight.detach())
        tokens = [decoder.iou_token.weight, decoder.mask_tokens.weight]
        if hasattr(decoder, "obj_score_token"):
            tokens.insert(0, decoder.obj_score_token.weight)
        self.score_index = len(tokens) - 2
        self.register_buffer("output_tokens", torch.cat(tokens).detach())

    def forward(self, levels: list[Tensor], prompts: Tensor, cells: Box) -> tuple[Tensor, Tensor]:
        """Logits [P, 4, 4h, 4w] and predicted IoU [P, 4] for embedded prompts [P, T, C].

        `levels` are one image's maps, [H, W, C] each, finest first. Only the h x w `cells` of
        the coarsest, and the same part of the others, are read.
        """
        net, position = self.net, self.position[cells.window].flatten(0, 1)[None]
        zooms = [len(level) // len(levels[-1]) for level in levels]
        *skips, coarse = (
            level[Box(*(edge * zoom for edge in cells)).window]
            for level, zoom in zip(levels, zooms, strict=True)
        )
        start = torch.cat([self.output_tokens.expand(len(prompts), -1, -1), prompts], dim=1)
        tokens, image = start, coarse.flatten(0, 1)[None] + self.no_mask
        for layer in net.transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = _attend(layer.self_attn, tokens, tokens, tokens)
            else:
                tokens = tokens + _attend(layer.self_attn, tokens + start, tokens + start, tokens)
            tokens, placed = layer.layer_norm1(tokens), image + position
            read = _attend(layer.cross_attn_token_to_image, tokens + start, placed, image)
            tokens = layer.layer_norm2(tokens + read)
            tokens = layer.layer_norm3(tokens + layer.mlp(tokens))
            written = _attend(layer.cross_attn_image_to_token, placed, tokens + start, tokens)
            image = layer.layer_norm4(image + written)
        final = net.transformer.final_attn_token_to_image
        read = _attend(final, tokens + start, image + position, image)
        tokens = net.transformer.layer_norm_final_attn(tokens + read)[:, self.score_index :]
        filters = [mlp(tokens[:, 1 + i]) for i, mlp in enumerate(net.output_hypernetworks_mlps)]
        pixels = self._upscale(image.unflatten(1, coarse.shape[:2]), skips)
        logits = (pixels.flatten(1, 2) @ torch.stack(filters, dim=2)).mT
        return logits.unflatten(2, pixels.shape[1:3]), net.iou_prediction_head(tokens[:, 0])

    def _upscale(self, image: Tensor, skips: list[Tensor]) -> Tensor:
        fine, middle = skips or (None, None)  # the first SAM has no skip connections
        norm = self.net.upscale_layer_norm
        image = _double(image, self.net.upscale_conv1, middle)
        image = F.gelu(F.layer_norm(image, norm.normalized_shape, norm.weight, norm.bias, norm.eps))
        return F.gelu(_double(image, self.net.upscale_conv2, fine))


def _double(image: Tensor, conv: Any, skip: Tensor | None) -> Tensor:
    """A 2x2, stride-2 transposed convolution as one matrix product."""
    count, height, width, _ = image.shape
    cells = F.linear(image, conv.weight.permute(2, 3, 1, 0).flatten(0, 2), conv.bias.repeat(4))
    doubled = cells.view(count, height, width, 2, -1).transpose(2, 3)
    doubled = doubled.reshape(count, 2 * height, 2 * width, -1)
    return doubled if skip is None else doubled.add_(skip)


def _attend(layer: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Multi-head attention in which one side is a few tokens.

    Spreading that side's heads over a block-diagonal matrix turns many thin products into one.
    """
    heads = layer.num_attention_heads
    query, key, value = layer.q_proj(query), layer.k_proj(key), layer.v_proj(value)
    width = query.shape[-1] // heads
    own, scaled = _head_masks(heads, width, query.dtype, query.device)
    if query.shape[1] <= key.shape[1]:
        weights = ((query[:, None] * scaled).flatten(1, 2) @ key.mT).softmax(-1)
        mixed = ((weights @ value).unflatten(1, (heads, -1)) * own).sum(1)
    else:
        scores = (key[:, None] * scaled).flatten(1, 2) @ query.mT
        weights = scores.unflatten(1, (heads, -1)).softmax(2).flatten(1, 2)
        mixed = weights.mT @ (value[:, None] * own).flatten(1, 2)
    return (layer.o_proj if hasattr(layer, "o_proj") else layer.out_proj)(mixed)


@cache
def _head_masks(
    heads: int, width: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """[heads, 1, heads x width] with 1 on each head's channels, and that times the usual scale."""
    own = torch.eye(heads, dtype=dtype, device=device).repeat_interleave(width, 1)[:, None]
    return own, own * width**-0.5
