"""One graph of Cas-GNN. Its nodes are one tensor [2, n, B, c, H, W]: modality, then scale."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from popout.models.layers import conv_block, resized


def _on_nodes(layer: nn.Module, nodes: Tensor) -> Tensor:
    return layer(nodes.flatten(0, 2)).unflatten(0, nodes.shape[:3])


class MessagePassing(nn.Module):
    """One round: gated messages along every edge, then a ConvGRU update of every node."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.edge = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.edge_bias = nn.Parameter(torch.zeros(channels, 1, 1))
        self.gates = nn.Conv2d(2 * channels, 2 * channels, 3, padding=1)
        self.candidate = nn.Conv2d(2 * channels, channels, 3, padding=1)

    def forward(self, nodes: Tensor) -> Tensor:
        state, message = nodes.flatten(0, 2), self.messages(nodes).flatten(0, 2)
        update, reset = self.gates(torch.cat([message, state], dim=1)).sigmoid().chunk(2, dim=1)
        candidate = self.candidate(torch.cat([message, reset * state], dim=1)).tanh()
        return (state + update * (candidate - state)).unflatten(0, nodes.shape[:3])

    def messages(self, nodes: Tensor) -> Tensor:
        """For each node l, the sum over its neighbours k of sigmoid(conv(v_l - v_k)) v_k.

        The convolution is linear, so it runs once a node instead of once an edge.
        """
        scales = nodes.shape[1]
        convolved = _on_nodes(self.edge, nodes)
        receiver = convolved + self.edge_bias.to(convolved.dtype)
        # Pair (i, j) of a modality is the edge from scale j to scale i. The diagonal would be a
        # loop, and holds the edge from the other modality instead.
        node = torch.arange(2 * scales, device=nodes.device).view(2, 1, scales)
        diagonal = torch.eye(scales, dtype=torch.bool, device=nodes.device)
        senders = torch.where(diagonal, node.flip(0), node).flatten()

        def by_edge(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, senders).unflatten(0, (2, scales, scales))

        receiver, convolved, nodes = (t.movedim(3, -1) for t in (receiver, convolved, nodes))
        weights = (receiver[:, :, None] - by_edge(convolved)).sigmoid()
        return (weights * by_edge(nodes)).sum(2).movedim(-1, 3)


class Graph(nn.Module):
    """Reasons over one level's RGB and depth maps, and gives one embedding for each."""

    def __init__(self, inputs: int, channels: int, scales: int, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds
        self.embed = nn.ModuleList(
            nn.ModuleList(conv_block(inputs, channels) for _ in range(scales)) for _ in range(2)
        )
        self.passing = MessagePassing(channels)
        self.merge = nn.ModuleList(conv_block(scales * channels, channels) for _ in range(2))

    def forward(self, maps: list[Tensor], guidance: list[Tensor] | None = None) -> list[Tensor]:
        """`guidance` is the deeper graph's output, and weighs channels after each round."""
        nodes = self.nodes(maps)
        for _ in range(self.rounds):
            nodes = self.passing(nodes)
            if guidance is not None:
                nodes = nodes * torch.stack(guidance).mean((3, 4), keepdim=True).sigmoid()[:, None]
        return [
            merge(torch.cat(own.unbind(), dim=1))
            for merge, own in zip(self.merge, nodes, strict=True)
        ]

    def nodes(self, maps: list[Tensor]) -> Tensor:
        """resize(conv(pool(map))) at scales 1, 1/2, 1/4 and so on."""
        size, nodes = maps[0].shape[-2:], []
        for features, layers in zip(maps, self.embed.children(), strict=True):
            for index, layer in enumerate(layers.children()):
                pooled = math.ceil(size[0] / 2**index), math.ceil(size[1] / 2**index)
                nodes.append(resized(layer(F.adaptive_avg_pool2d(features, pooled)), size))
        return torch.cat(nodes).unflatten(0, (2, -1, len(maps[0])))
