"""The context injection module (section IV-C)."""

from typing import Literal

from torch import Tensor, nn

from popout.models.ssm import Controller, CrossScan, Gate, Lift, ScanSizes

AttentionSource = Literal["noise", "condition", "none"]


class ChannelAttention(nn.Module):
    """CBAM's weights [B, C, 1, 1] (Woo et al. 2018)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = max(width // 16, 4)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(self, maps: Tensor) -> Tensor:
        return (self.mlp(maps.mean((2, 3))) + self.mlp(maps.amax((2, 3)))).sigmoid()[
            ..., None, None
        ]


class ContextSsm(nn.Module):
    """Scans the noise feature with Δ, B, C and a gate from the condition (equations 9 and 10)."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(sizes.width)
        self.lift_noise, self.lift_condition = Lift(sizes), Lift(sizes)
        self.controller, self.scan, self.gate = Controller(sizes), CrossScan(sizes), Gate(sizes)
        self.out = nn.Linear(sizes.inner, sizes.width, bias=False)

    def forward(self, noise: Tensor, condition: Tensor) -> Tensor:
        """Both are [B, H, W, C]."""
        condition = self.norm(condition)
        controls = self.controller(self.lift_condition(condition))
        return self.out(self.gate(self.scan(self.lift_noise(noise), controls), condition))


class Cim(nn.Module):
    """Injects a condition into a noise feature. With both stages off it is their sum."""

    def __init__(self, sizes: ScanSizes, *, attention: AttentionSource, ssm: bool) -> None:
        super().__init__()
        self.attends_to_noise = attention == "noise"
        self.attention = None if attention == "none" else ChannelAttention(sizes.width)
        self.ssm = ContextSsm(sizes) if ssm else None

    def forward(self, noise: Tensor, condition: Tensor) -> Tensor:
        if self.attention is not None:  # equation 8
            weights = self.attention(noise if self.attends_to_noise else condition)
            noise, condition = weights * noise, weights * condition
        if self.ssm is None:
            return noise + condition
        scanned = self.ssm(noise.permute(0, 2, 3, 1), condition.permute(0, 2, 3, 1))
        return noise + condition + scanned.permute(0, 3, 1, 2)
