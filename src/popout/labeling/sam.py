"""SAM and SAM 2 behind one interface: a costly embedding, then cheap prompts."""

import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from popout.data.images import resize
from popout.data.objects import Box
from popout.labeling.hiera import HieraEncoder
from popout.labeling.mask_decoder import MaskDecoder
from popout.runtime.cache import digest
from popout.runtime.device import fast_dtype, pick_device
from popout.runtime.errors import SetupError, first_line
from popout.runtime.hub import model_folder

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_STABLE_MARGIN, _STABLE_SHARE = 0.05, 0.98
_RECENT_IMAGES, _RECENT_PROMPTS = 4, 96
_SLACK = 1e-6  # so that rounding does not add a cell to a window that ends on a cell's edge


@dataclass(frozen=True)
class Embedding:
    """An image as SAM sees it. `size` is the image's (h, w), and `filled` its part of the input."""

    levels: list[Tensor]
    size: tuple[int, int]
    filled: tuple[int, int]
    answers: dict[str, "Masks"] = field(default_factory=dict)


@dataclass(frozen=True)
class Prompt:
    """`points` are [N, 2] pixels as (x, y) and `is_object` is [N]; `box` is (x0, y0, x1, y1).

    With a `window`, in the same form as `box`, SAM looks only there, at a fraction of the cost.
    """

    points: np.ndarray
    is_object: np.ndarray
    box: np.ndarray | None = None
    window: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Masks:
    """A prompt's answer: logits [4, h, w] on a coarse grid, and scores [4].

    Mask 0 is the one SAM gives when asked for a single mask; 1 to 3 are its alternatives. The grid
    spans the image or, for a prompt with a window, the `extent` (x0, y0, x1, y1) around that.
    """

    logits: np.ndarray
    scores: np.ndarray
    extent: np.ndarray | None = None


def sam_folder(name: str | Path) -> Path:
    return model_folder(name, "download a SAM or SAM 2 model and give its folder with --sam")


class Sam:
    def __init__(self, model: Any, device: str | None = None) -> None:
        """Takes over a `SamModel` or `Sam2Model` of `transformers`."""
        self.device = pick_device(device)
        self.dtype = fast_dtype(self.device)
        self.side: int = model.config.prompt_encoder_config.image_size
        self.stretches = hasattr(model, "no_memory_embedding")  # the first SAM pads instead
        model.eval().requires_grad_(False)
        encoder = HieraEncoder(model) if self.stretches else _VitEncoder(model)
        decoder = MaskDecoder(model)
        self._encoder = encoder.to(self.device, self.dtype)
        self._decoder = decoder.to(self.device, self.dtype)
        self._prompt_encoder = model.prompt_encoder.to(self.device)  # coordinates need float32
        self._recent: dict[str, Embedding] = {}
        self._embedding = threading.Lock()

    @classmethod
    def from_pretrained(cls, name: str | Path, device: str | None = None) -> "Sam":
        """Loads a hub name or a folder in the format of `transformers`."""
        import transformers

        folder = sam_folder(name)
        verbosity = transformers.logging.get_verbosity()
        had_bars = transformers.logging.is_progress_bar_enabled()
        transformers.logging.set_verbosity_error()  # SAM 2's unused video weights are expected
        transformers.logging.disable_progress_bar()
        try:
            kind = json.loads((folder / "config.json").read_bytes()).get("model_type")
            if kind not in ("sam", "sam2", "sam2_video"):
                raise SetupError(f"{name}: is a model of type {kind}; give a SAM or SAM 2 model")
            model, report = getattr(
                transformers, "SamModel" if kind == "sam" else "Sam2Model"
            ).from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True
            )
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(f"{name}: cannot be loaded ({first_line(error)})") from error
        finally:
            transformers.logging.set_verbosity(verbosity)
            if had_bars:
                transformers.logging.enable_progress_bar()
        if report["missing_keys"]:
            raise SetupError(f"{name}: the weights lack {min(report['missing_keys'])}")
        return cls(model, device)

    @torch.inference_mode()
    def embed(self, images: Sequence[np.ndarray]) -> list[Embedding]:
        """Embeds uint8 images [H, W, 3] of any sizes: together on a GPU, else one by one."""
        if self.device.type == "cpu" and len(images) > 1:
            return [self.embed([image])[0] for image in images]
        pixels = torch.zeros(len(images), self.side, self.side, 3, device=self.device)
        mean, std = (torch.tensor(values, device=self.device) for values in (_MEAN, _STD))
        filled = [self._filled(image) for image in images]
        for canvas, image, (height, width) in zip(pixels, images, filled, strict=True):
            resized = torch.tensor(resize(image, (height, width)), device=self.device)
            canvas[:height, :width] = (resized - mean) / std
        levels = self._encoder(pixels.to(self.dtype).permute(0, 3, 1, 2))
        return [
            Embedding([level[index] for level in levels], image.shape[:2], filled[index])
            for index, image in enumerate(images)
        ]

    @torch.inference_mode()
    def decode(self, embedding: Embedding, prompts: Sequence[Prompt]) -> list[Masks]:
        # Padding tokens would take part in attention, so only like prompts share a batch.
        groups: dict[object, list[int]] = defaultdict(list)
        for index, prompt in enumerate(prompts):
            alone = index if self.device.type == "cpu" else None
            groups[len(prompt.points), prompt.box is None, prompt.window, alone].append(index)
        answers: dict[int, Masks] = {}
        for indices in groups.values():
            tokens = self._embed_prompts(embedding, [prompts[index] for index in indices])
            cells, extent = self._cells_around(embedding, prompts[indices[0]].window)
            decoded = self._decoder(embedding.levels, tokens, cells)
            logits, scores = (part.float().cpu().numpy() for part in decoded)
            for index, grid, score in zip(indices, logits, scores, strict=True):
                grid = self._unpad(grid, embedding) if extent is None else grid
                answers[index] = Masks(grid, score, extent)
        return [answers[index] for index in range(len(prompts))]

    def embed_once(self, image: np.ndarray) -> Embedding:
        """Remembers the last few images, so that editing strokes costs only prompts."""
        key = digest(image)
        if known := self._recent.get(key):
            _remember(self._recent, key, known, _RECENT_IMAGES)
            return known
        with self._embedding:
            embedding = self._recent.get(key) or self.embed([image])[0]
            _remember(self._recent, key, embedding, _RECENT_IMAGES)
            return embedding

    def decode_once(self, embedding: Embedding, prompt: Prompt) -> Masks:
        """Remembers recent prompts, so that adding a stroke does not pay for the others again."""
        key = digest(prompt.points, prompt.is_object, prompt.box, prompt.window)
        masks = embedding.answers.get(key) or self.decode(embedding, [prompt])[0]
        _remember(embedding.answers, key, masks, _RECENT_PROMPTS)
        return masks

    def single(self, masks: Masks) -> tuple[np.ndarray, float]:
        """The logits and score of `multimask_output=False`, where SAM 2 swaps an unstable mask."""
        sure, maybe = ((masks.logits[0] > m).sum() for m in (_STABLE_MARGIN, -_STABLE_MARGIN))
        unstable = self.stretches and sure < _STABLE_SHARE * maybe
        index = 1 + int(masks.scores[1:].argmax()) if unstable else 0
        return masks.logits[index], float(masks.scores[index])

    def _filled(self, image: np.ndarray) -> tuple[int, int]:
        if self.stretches:
            return self.side, self.side
        scale = self.side / max(image.shape[:2])
        return max(int(image.shape[0] * scale + 0.5), 1), max(int(image.shape[1] * scale + 0.5), 1)

    def _cells_around(
        self, embedding: Embedding, window: tuple[float, ...] | None
    ) -> tuple[Box, np.ndarray | None]:
        """The part of the embedding's coarsest level that holds a window, and that in pixels."""
        count = len(embedding.levels[-1])
        if window is None:
            return Box(0, 0, count, count), None
        cell = np.tile(np.divide(embedding.size, embedding.filled)[::-1], 2) * self.side / count
        edges = np.divide(window, cell)
        cells = np.r_[np.floor(edges[:2] + _SLACK), np.ceil(edges[2:] - _SLACK)].clip(0, count)
        return Box(*cells.astype(int).tolist()), cells * cell

    def _embed_prompts(self, embedding: Embedding, prompts: list[Prompt]) -> Tensor:
        scale = np.divide(embedding.filled, embedding.size)[::-1]

        def placed(corners: list[Any]) -> Tensor:
            centres = (np.reshape(corners, (1, len(prompts), -1, 2)) + 0.5) * scale - 0.5
            return torch.tensor(centres, dtype=torch.float32, device=self.device)

        labels = torch.tensor(np.array([[p.is_object for p in prompts]]), device=self.device).long()
        boxes = None if prompts[0].box is None else placed([p.box for p in prompts]).flatten(2)
        tokens, _ = self._prompt_encoder(placed([p.points for p in prompts]), labels, boxes, None)
        return tokens[0].to(self.dtype)

    def _unpad(self, logits: np.ndarray, embedding: Embedding) -> np.ndarray:
        if embedding.filled == (self.side, self.side):
            return logits
        cells = logits.shape[1]
        y, x = (length / self.side for length in embedding.filled)
        warp = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.stack(
            [
                cv2.warpAffine(
                    grid, warp, (cells, cells), flags=flags, borderMode=cv2.BORDER_REPLICATE
                )
                for grid in logits
            ]
        )


def _remember(recent: dict[str, Any], key: str, value: Any, most: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    for old in list(recent)[:-most]:
        recent.pop(old, None)


class _VitEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.net = model.vision_encoder

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return [self.net(pixels)[0].permute(0, 2, 3, 1).contiguous()]
