"""One adapter that turns any `timm` network into maps of given strides and widths."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from popout.models.layers import SubPixel, conv_block, group_norm, resized
from popout.models.pretrained import LIGHT, architecture, create, is_plain_vit
from popout.models.vit import STRIDE, Tuning, VitLevels
from popout.runtime.errors import PopoutError


class Backbone(nn.Module):
    """Maps an image [B, channels, S, S] in -1..1 to levels [B, width, S / stride, S / stride].

    `dilated` keeps a VGG's last stage at the size of the one before it. With `tuning`,
    a ViT's other weights are frozen; they are never saved, and so are always fetched.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        channels: int,
        size: int,
        strides: Sequence[int],
        widths: Sequence[int],
        *,
        pretrained: bool,
        tuning: Tuning | None = None,
        dilated: bool = False,
    ) -> None:
        super().__init__()
        self.sizes = [math.ceil(size / stride) for stride in strides]
        self.net: _Light | _Stages | VitLevels
        zooms = [1] * len(strides)
        statistics = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
        if name == LIGHT:
            self.net = _Light(channels, strides, widths)
        else:
            if is_plain_vit(name):
                self.net = VitLevels(name, channels, size, len(strides), pretrained, tuning)
                zooms = [max(STRIDE // stride, 1) for stride in strides]
            else:
                self.net = _Stages(name, channels, strides, pretrained, dilated)
            statistics = self.net.body.pretrained_cfg
        if tuning and not isinstance(self.net, VitLevels):
            raise PopoutError(f"{name}: tuned_blocks needs a plain ViT backbone")
        for key, shift in (("mean", 1), ("std", 0)):
            values = torch.tensor(statistics[key]) * 2 - shift
            values = values if channels == 3 else values.mean()
            self.register_buffer(key, values.view(-1, 1, 1), persistent=False)
        self.projections = nn.ModuleList(map(_projection, self.net.widths, widths, zooms))

    def forward(self, image: Tensor, hint: Tensor | None = None) -> list[Tensor]:
        """Only a ViT takes a `hint` from its `hint_layer`."""
        maps = self.features(image, hint)
        return [
            resized(project(level), (size, size)).contiguous(memory_format=torch.channels_last)
            for level, project, size in zip(maps, self.projections, self.sizes, strict=True)
        ]

    def features(self, image: Tensor, hint: Tensor | None = None) -> list[Tensor]:
        """The network's own maps, before they are projected to the widths asked for."""
        image = ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        return self.net(image) if hint is None else self.net(image, hint)

    def hint_layer(self, width: int, late: bool) -> nn.Module:
        """Turns a map into a hint. It starts at zero, so the pretrained blocks are not upset.

        The hint enters where the frozen part ends but, if `late`, not before the first tap.
        """
        assert isinstance(self.net, VitLevels)
        if late:
            self.net.hint_block = max(self.net.hint_block, self.net.taps[0])
        layer = SubPixel(width, self.net.body.embed_dim, 1)
        for weight in layer.parameters():
            nn.init.zeros_(weight)
        return layer

    def add_input_channel(self) -> None:
        """Gives the stem one more channel, which is not normalised and whose weights start at 0."""
        stem = next(module for module in self.net.modules() if isinstance(module, nn.Conv2d))
        stem.weight = nn.Parameter(torch.cat([stem.weight, stem.weight[:, :1] * 0], dim=1).detach())
        stem.in_channels += 1
        self.mean = torch.cat([self.mean, torch.zeros(1, 1, 1)])
        self.std = torch.cat([self.std, torch.ones(1, 1, 1)])

    def recompute_activations(self) -> None:
        """Trades time for memory in training, in the stages that `timm` can checkpoint by block."""
        if isinstance(self.net, _Stages):
            for stage in list(self.net.body.modules())[1:]:
                if hasattr(stage, "grad_checkpointing"):
                    stage.grad_checkpointing = True

    def timm_parameters(self) -> list[nn.Parameter]:
        return [] if isinstance(self.net, _Light) else list(self.net.parameters())


def _projection(inputs: int, outputs: int, zoom: int) -> nn.Module:
    if inputs == outputs and zoom == 1:
        return nn.Identity()
    return nn.Sequential(SubPixel(inputs, outputs, zoom), group_norm(outputs))


class _Light(nn.Module):
    def __init__(self, channels: int, strides: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        steps = [after // before for before, after in zip([1, *strides], strides, strict=False)]
        self.stages = nn.ModuleList(
            conv_block(inputs, outputs, max(step + 1, 3), step)
            for inputs, outputs, step in zip([channels, *widths], widths, steps, strict=False)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class _Stages(nn.Module):
    """A network with stages of falling resolution: a CNN, or a pyramid transformer."""

    def __init__(
        self, name: str, channels: int, strides: Sequence[int], pretrained: bool, dilated: bool
    ) -> None:
        super().__init__()
        stages = create(name, False, features_only=True).feature_info
        offered = [stage["reduction"] for stage in stages.info]
        dilated = dilated and architecture(name).startswith("vgg")
        if dilated:
            offered = [*offered[:4], offered[3]]
        picked = [  # the deepest of the stages nearest to each stride
            min(range(len(offered)), key=lambda i: (abs(math.log2(offered[i] / stride)), -i))
            for stride in strides
        ]
        taken = sorted(set(picked))
        self.picks = [taken.index(index) for index in picked]
        self.body = create(
            name, pretrained, features_only=True, out_indices=taken, in_chans=channels
        )
        self.widths = [self.body.feature_info.channels()[pick] for pick in self.picks]
        self.channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"
        if dilated:
            self._dilate_after_fourth_pool()

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = self.body(image)
        return [maps[i].permute(0, 3, 1, 2) if self.channels_last else maps[i] for i in self.picks]

    def _dilate_after_fourth_pool(self) -> None:
        pools = 0
        for layer in self.body.modules():
            if isinstance(layer, nn.MaxPool2d):
                pools += 1
                if pools == 4:
                    layer.kernel_size, layer.stride, layer.padding = 3, 1, 1
            elif isinstance(layer, nn.Conv2d) and pools == 4:
                layer.dilation = layer.padding = 2, 2
