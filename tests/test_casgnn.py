import pytest
import torch
import torch.nn.functional as F

from popout.models.backbones import Backbone
from popout.models.casgnn.graph import Graph


def naive_round(passing, nodes):
    """`nodes` maps (modality, scale) to a map. Every edge gets its own convolution."""
    updated = {}
    for (modality, scale), v in nodes.items():
        message = 0
        for (other_modality, other_scale), sender in nodes.items():
            if (other_modality == modality) != (other_scale == scale):
                edge = F.conv2d(
                    v - sender, passing.edge.weight, passing.edge_bias.flatten(), padding=1
                )
                message = message + edge.sigmoid() * sender
        update, reset = passing.gates(torch.cat([message, v], 1)).sigmoid().chunk(2, 1)
        candidate = passing.candidate(torch.cat([message, reset * v], 1)).tanh()
        updated[modality, scale] = (1 - update) * v + update * candidate
    return updated


@pytest.mark.parametrize(
    ("scales", "rounds", "guided"), [(3, 1, False), (1, 1, False), (4, 2, True), (3, 1, True)]
)
def test_a_graph_equals_a_naive_version_written_from_the_equations(scales, rounds, guided):
    torch.manual_seed(0)
    graph = Graph(6, 4, scales, rounds).double()
    torch.nn.init.normal_(graph.passing.edge_bias)
    maps, guidance = (
        list(torch.randn(2, 2, 6, 16, 8).double()),
        list(torch.randn(2, 2, 4, 2, 2).double()),
    )
    nodes = {
        (m, s): F.interpolate(
            graph.embed[m][s](F.avg_pool2d(maps[m], 2**s)), (16, 8), mode="bilinear"
        )
        for m in range(2)
        for s in range(scales)
    }
    for _ in range(rounds):
        nodes = naive_round(graph.passing, nodes)
        if guided:
            nodes = {
                key: v * F.adaptive_avg_pool2d(guidance[key[0]], 1).sigmoid()
                for key, v in nodes.items()
            }
    wanted = [graph.merge[m](torch.cat([nodes[m, s] for s in range(scales)], 1)) for m in range(2)]
    torch.testing.assert_close(graph(maps, guidance if guided else None), wanted)


def test_vgg_gives_stages_2_3_and_a_dilated_5():
    backbone = Backbone("vgg16", 1, 64, (2, 4, 8), (8, 8, 8), pretrained=False, dilated=True)
    shapes = [tuple(level.shape[1:3]) for level in backbone.net(torch.zeros(1, 1, 64, 64))]
    assert shapes == [(128, 32), (256, 16), (512, 8)]
    convolutions = [m for m in backbone.net.modules() if isinstance(m, torch.nn.Conv2d)]
    assert [conv.dilation[0] for conv in convolutions] == [1] * 10 + [2] * 3
