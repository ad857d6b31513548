"""S²Diff: a conditional diffusion model of the saliency map (section IV)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from popout.models.backbones import Backbone
from popout.models.base import Inputs, SaliencyModel, Targets
from popout.models.losses import saliency_loss
from popout.models.pretrained import LIGHT
from popout.models.s2diff import diffusion
from popout.models.s2diff.ccgm import Ccgm
from popout.models.s2diff.config import S2DiffConfig
from popout.models.s2diff.denoiser import Decoder, NoiseEncoder, upsampling_widths
from popout.models.s2diff.overlay import GeometryOverlay
from popout.models.sampling import log_snr


class S2Diff(SaliencyModel):
    config: S2DiffConfig

    def __init__(self, config: S2DiffConfig, pretrained: bool) -> None:
        super().__init__(config, pretrained, config.strides, config.widths)
        self.backbone_sees_mask = config.diffusion and config.mask_in_backbone
        if self.backbone_sees_mask:
            self.rgb_backbone.add_input_channel()
        self.overlay = GeometryOverlay() if config.geometry else None
        self.hint = None
        if config.depth_hint and config.tuned_blocks:
            self.hint = self.rgb_backbone.hint_layer(config.widths[-1], late=config.geometry)
        self.ccgms = nn.ModuleList(
            Ccgm(
                sizes,
                fft=config.ccgm and config.ccgm_fft,
                intra=config.ccgm and config.ccgm_intra,
                inter=config.ccgm and config.ccgm_inter,
            )
            for sizes in config.scan_sizes()
        )
        self.detail = None
        if config.detail_width and (widths := upsampling_widths(config)):
            strides = [2 << index for index in range(len(widths))]
            channels = 3 + (config.depth_channels if config.geometry else 0)
            self.detail = Backbone(LIGHT, channels, config.size, strides, widths, pretrained=False)
        self.encoder = NoiseEncoder(config) if config.diffusion else None
        self.decoder = Decoder(config)

    def loss(self, inputs: Inputs, targets: Targets) -> Tensor:
        draws = torch.rand(2, len(inputs.rgb))
        time = torch.where(draws[0] < self.config.pure_noise_share, 1.0, draws[1])
        level = torch.tensor(log_snr(time.numpy(), self.config.size)).float().to(inputs.rgb.device)
        # Given the label itself, the network would learn to copy its input.
        damaged = diffusion.damage(targets.label, self.config.damage)
        noisy = diffusion.add_noise(2 * damaged - 1, level)
        return saliency_loss(self.denoiser(inputs)(noisy, level), targets)

    def denoiser(self, inputs: Inputs) -> Callable[[Tensor, Tensor], Tensor]:
        depth = self.depth_backbone(inputs.depth)
        picture = fine = inputs.rgb
        if self.overlay is not None:
            picture = self.overlay(inputs.rgb, inputs.depth)
            fine = torch.cat([picture, inputs.depth], dim=1)
        detail = self.detail(fine) if self.detail is not None else []
        hint = self.hint(depth[-1]) if self.hint is not None else None

        def conditions(image: Tensor) -> list[Tensor]:
            rgb = self.rgb_backbone(image, hint)
            return [ccgm(r, d) for ccgm, r, d in zip(self.ccgms, rgb, depth, strict=True)]

        fixed = None if self.backbone_sees_mask else conditions(picture)

        def denoise(noisy: Tensor, level: Tensor) -> Tensor:
            levels = fixed or conditions(torch.cat([picture, noisy], dim=1))
            if self.encoder is not None:
                levels = self.encoder(noisy, level, levels)
            return self.decoder([*detail, *levels])

        return denoise
