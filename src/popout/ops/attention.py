"""Scaled dot-product attention that is also quick in bfloat16 on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor

_SCORES = 1 << 21  # how many fit in cache at once


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is [batch, heads, tokens, width]."""
    if not query.is_cpu or query.dtype != torch.bfloat16:
        return F.scaled_dot_product_attention(query, key, value)
    # Plain products use the CPU's bfloat16 instructions, which the fused operator does not.
    queries = max(_SCORES // key.shape[2], 1)
    heads = max(queries // query.shape[2], 1)
    scaled = query * query.shape[3] ** -0.5
    pieces = []
    for q, k, v in zip(
        *(t.contiguous().flatten(0, 1).split(heads) for t in (scaled, key, value)), strict=True
    ):
        pieces += [((strip @ k.mT).softmax(-1) @ v).flatten(0, 1) for strip in q.split(queries, 1)]
    return torch.cat(pieces).view(query.shape)
