"""S²Diff's settings. The defaults are the paper's; `FAST` is the same network made small."""

from dataclasses import dataclass

from popout.models.base import ModelConfig
from popout.models.description import Interface
from popout.models.pretrained import LIGHT
from popout.models.s2diff.cim import AttentionSource
from popout.models.sampling import MOST_STEPS
from popout.models.ssm import ScanSizes
from popout.runtime.errors import PopoutError
from popout.runtime.settings import bounded


@dataclass(frozen=True)
class S2DiffConfig(ModelConfig):
    """Each field is described in docs/settings.md."""

    widths: tuple[int, ...] = bounded((64, 128, 320, 512), 4)
    first_stride: int = bounded(4, 2, 16)
    expansion: int = bounded(2, 1)
    states: int | None = bounded(None, 1)
    detail_width: int = bounded(0, 0)
    depth_hint: bool = False

    diffusion: bool = True
    steps: int = bounded(10, 1, MOST_STEPS)
    mask_in_backbone: bool = True
    damage: float = bounded(0.02, 0, 1)
    pure_noise_share: float = bounded(0.0, 0, 1)

    ccgm: bool = True
    ccgm_fft: bool = True
    ccgm_intra: bool = True
    ccgm_inter: bool = True
    cim: bool = True
    cim_attention: AttentionSource = "noise"
    cim_ssm: bool = True

    def __post_init__(self) -> None:
        if not self.widths or self.first_stride not in (2, 4, 8, 16):
            raise PopoutError("model.widths needs a value, and model.first_stride is 2, 4, 8 or 16")
        if self.size % self.strides[-1]:
            raise PopoutError(f"--size must be a multiple of {self.strides[-1]}, not {self.size}")
        if self.diffusion and self.mask_in_backbone and self.tuned_blocks is not None:
            raise PopoutError(
                "a frozen stem cannot learn the noisy mask; set mask_in_backbone = false"
            )

    @property
    def interface(self) -> Interface:
        return Interface(self.size, self.geometry, self.steps if self.diffusion else 0)

    @property
    def strides(self) -> list[int]:
        return [self.first_stride << level for level in range(len(self.widths))]

    def scan_sizes(self) -> list[ScanSizes]:
        return [ScanSizes(w, w * self.expansion, self.states or w // 4) for w in self.widths]


FAST = S2DiffConfig(
    backbone="facebook/dinov2-small",
    depth_backbone=LIGHT,
    size=352,
    tuned_blocks=12,
    tuned_rank=16,
    geometry=True,
    widths=(32, 96),
    first_stride=8,
    expansion=1,
    states=1,
    detail_width=16,
    depth_hint=True,
    steps=1,
    mask_in_backbone=False,
    pure_noise_share=0.8,
)
