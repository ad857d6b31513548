"""The cross-modal conditional generation module (section IV-B)."""

import torch
from torch import Tensor, nn

from popout.models.layers import conv_block
from popout.models.ssm import Controller, Controls, CrossScan, Gate, Lift, ScanSizes
from popout.ops.fourier import irfft2, phase_of, rfft2


class FrequencyExchange(nn.Module):
    """Gives each modality's phase the other's amplitude (equations 4 and 5)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.amplitudes = nn.ModuleList(conv_block(width, width) for _ in range(2))
        self.phases = nn.ModuleList(conv_block(width, width) for _ in range(2))

    def forward(self, rgb: Tensor, depth: Tensor) -> tuple[Tensor, Tensor]:
        amplitudes, phases = [], []
        for maps, on_amplitude, on_phase in zip(
            (rgb, depth), self.amplitudes, self.phases, strict=True
        ):
            amplitude, phase = _to_polar(maps)
            amplitudes.append(on_amplitude(amplitude).float())
            phases.append(on_phase(phase).float())
        width = rgb.shape[3]
        return (
            _from_polar(amplitudes[1], phases[0], width),
            _from_polar(amplitudes[0], phases[1], width),
        )


def _to_polar(maps: Tensor) -> tuple[Tensor, Tensor]:
    real, imaginary = rfft2(maps.float())
    # A phase has no gradient at zero magnitude, which a constant map has nearly everywhere.
    power = real * real + imaginary * imaginary
    real = torch.where(power > 1e-8, real, 1.0)
    imaginary = torch.where(imaginary.abs() > 1e-4, imaginary, 0.0)  # else rounding picks π or -π
    return (power + 1e-12).sqrt(), phase_of(real, imaginary)


def _from_polar(amplitude: Tensor, phase: Tensor, width: int) -> Tensor:
    return irfft2(amplitude * phase.cos(), amplitude * phase.sin(), width)


class _Branch(nn.Module):
    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(sizes.width)
        self.lift, self.controller, self.gate = Lift(sizes), Controller(sizes), Gate(sizes)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor, Controls]:
        """The normalised map, what is to be scanned, and the controls that it asks for."""
        normed = self.norm(maps)
        lifted = self.lift(normed)
        return normed, lifted, self.controller(lifted)


class IntraSsm(nn.Module):
    """A Mamba block over one map [B, H, W, C]."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        self.branch, self.scan = _Branch(sizes), CrossScan(sizes)
        self.out = nn.Linear(sizes.inner, sizes.width, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        normed, lifted, controls = self.branch(maps)
        return self.out(self.branch.gate(self.scan(lifted, controls), normed))


class InterSsm(nn.Module):
    """Two branches that keep their Δ, swap B, add C, and share A and D (equations 6 and 7)."""

    def __init__(self, sizes: ScanSizes) -> None:
        super().__init__()
        self.first, self.second, self.scan = _Branch(sizes), _Branch(sizes), CrossScan(sizes)
        self.out = nn.Linear(sizes.inner, sizes.width, bias=False)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        (normed1, x1, own1), (normed2, x2, own2) = self.first(first), self.second(second)
        c = own1.c + own2.c
        y1 = self.first.gate(self.scan(x1, Controls(own1.delta, own2.b, c)), normed1)
        y2 = self.second.gate(self.scan(x2, Controls(own2.delta, own1.b, c)), normed2)
        return self.out(y1 + y2)


class Ccgm(nn.Module):
    """Fuses a level's RGB and depth maps. Each stage is residual, so with none it is their sum."""

    def __init__(self, sizes: ScanSizes, *, fft: bool, intra: bool, inter: bool) -> None:
        super().__init__()
        self.exchange = FrequencyExchange(sizes.width) if fft else None
        self.intra = nn.ModuleList(IntraSsm(sizes) for _ in range(2)) if intra else None
        self.inter = InterSsm(sizes) if inter else None

    def forward(self, rgb: Tensor, depth: Tensor) -> Tensor:
        pair = [rgb, depth]
        if self.exchange is not None:
            pair = [own + mixed for own, mixed in zip(pair, self.exchange(rgb, depth), strict=True)]
        pair = [maps.permute(0, 2, 3, 1) for maps in pair]
        if self.intra is not None:
            pair = [maps + block(maps) for maps, block in zip(pair, self.intra, strict=True)]
        fused = pair[0] + pair[1]
        if self.inter is not None:
            fused = fused + self.inter(*pair)
        return fused.permute(0, 3, 1, 2)
