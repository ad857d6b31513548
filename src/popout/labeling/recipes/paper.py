"""SAM-PAG, as in section III of the S²Diff paper."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from popout.data.images import Size, resize, size_of
from popout.data.objects import objects_from_ids
from popout.data.scene import Scene
from popout.data.scribbles import BACKGROUND, OBJECT, UNLABELLED, resize_scribble
from popout.labeling.recipes.views import VIEWS
from popout.labeling.result import Label
from popout.labeling.sam import Embedding, Prompt, Sam
from popout.ops.crf import Kernel, dense_crf
from popout.ops.hha import hha
from popout.runtime.cache import seed_from
from popout.runtime.errors import PopoutError
from popout.runtime.settings import bounded


@dataclass(frozen=True)
class PaperConfig:
    """Each field is described in docs/settings.md."""

    sam: str = "facebook/sam-vit-huge"
    seed: int = 3
    plain_sam: bool = False
    transformation_branch: bool = True
    extension_branch: bool = True
    consistency: bool = True
    crf: bool = True
    superpixels: int = bounded(70, 2)
    points: int = bounded(20, 1)
    extension_points: int = bounded(10, 0)
    extension_stroke_points: int = bounded(10, 1)
    prompt_sets: int = bounded(5, 1)
    kept_masks: int = bounded(4, 1)

    def __post_init__(self) -> None:
        if not (self.plain_sam or self.transformation_branch or self.extension_branch):
            raise PopoutError("keep one of the two branches, or set label.plain_sam = true")


class InitialMask(NamedTuple):
    probability: np.ndarray
    consistency: float


def label_by_paper(sam: Sam, scene: Scene, scribble: np.ndarray, config: PaperConfig) -> Label:
    """The paper makes one mask, so its objects are that mask's connected pieces."""
    evidence, confidence = _evidence(
        sam, scene, resize_scribble(scribble, size_of(scene.rgb)), config
    )
    mask = resize(evidence.astype(np.float32, copy=False), scene.size) > 0
    confidence = float(np.clip(confidence, 0, 1))
    count, ids = cv2.connectedComponents(mask.view(np.uint8))
    return Label(mask, confidence, objects_from_ids(ids, [confidence] * (count - 1)))


def _evidence(
    sam: Sam, scene: Scene, scribble: np.ndarray, config: PaperConfig
) -> tuple[np.ndarray, float]:
    """A map at the working size that is above 0 on the object, and a confidence."""
    # A generator for each branch, so that switching one off leaves the other's points alone.
    first, second = np.random.default_rng(seed_from(config.seed, scene.rgb, scribble)).spawn(2)
    size = size_of(scribble)
    if config.plain_sam:
        prompt = draw_points(scribble, config.points, first)
        logits, score = sam.single(sam.decode(sam.embed([scene.rgb])[0], [prompt])[0])
        return resize(logits, size), score
    images = (
        [scene.rgb]
        if scene.depth is None
        else [scene.rgb, hha(scene.depth.metres, scene.depth.camera)]
    )
    names = list(VIEWS) if config.transformation_branch else ["original"]
    embedded = [
        dict(zip(names, sam.embed([VIEWS[n].image(image) for n in names]), strict=True))
        for image in images
    ]
    masks = []
    if config.transformation_branch:
        prompts = [draw_points(scribble, config.points, first) for _ in range(config.prompt_sets)]
        masks += initial_masks(sam, embedded, prompts, size)
    if config.extension_branch:
        extended = extend(scribble, [superpixels(image, config.superpixels) for image in images])
        prompts = [
            extended_prompt(scribble, extended, config, second) for _ in range(config.prompt_sets)
        ]
        masks += initial_masks(
            sam, [{"original": views["original"]} for views in embedded], prompts, size
        )
    fused, confidence = fuse(masks, config.kept_masks if config.consistency else None)
    return (refine(fused > 0.5, images) if config.crf else fused) - 0.5, confidence


def draw_points(annotation: np.ndarray, count: int, rng: np.random.Generator) -> Prompt:
    """Uniformly from the labelled pixels, but never without a point on the object."""
    labels = annotation.ravel()
    labelled = np.flatnonzero(labels)
    pixels = rng.choice(labelled, count, replace=len(labelled) < count)
    if not (labels[pixels] == OBJECT).any():
        pixels[0] = rng.choice(np.flatnonzero(labels == OBJECT))
    return _prompt(annotation, pixels)


def extended_prompt(
    scribble: np.ndarray, extended: np.ndarray, config: PaperConfig, rng: np.random.Generator
) -> Prompt:
    """Points from the strokes, and from the extension with no more background than object."""
    prompt = draw_points(scribble, config.extension_stroke_points, rng)
    on, off = (np.flatnonzero(extended == kind) for kind in (OBJECT, BACKGROUND))
    on = on if len(on) else np.flatnonzero(scribble == OBJECT)
    pixels: list[int] = []
    is_object: list[bool] = []
    for _ in range(config.extension_points):
        has_room = 2 * sum(is_object) > len(is_object)
        is_object.append(not has_room or rng.random() < len(on) / (len(on) + len(off)))
        pixels.append(rng.choice(on if is_object[-1] else off))
    points = _prompt(scribble, np.array(pixels, int)).points
    return Prompt(
        np.concatenate([points, prompt.points]), np.array([*is_object, *prompt.is_object])
    )


def _prompt(annotation: np.ndarray, pixels: np.ndarray) -> Prompt:
    rows, columns = np.divmod(pixels, annotation.shape[1])
    return Prompt(np.stack([columns, rows], axis=1), annotation[rows, columns] == OBJECT)


def superpixels(image: np.ndarray, count: int) -> np.ndarray:
    from skimage.segmentation import slic

    return slic(image, n_segments=count, compactness=10, start_label=0)


def extend(scribble: np.ndarray, segmentations: list[np.ndarray]) -> np.ndarray:
    """Spreads strokes over superpixels. Conflicts within or between modalities stay unlabelled."""
    spread = []
    for segments in segmentations:
        on, off = (
            np.isin(segments, np.unique(segments[scribble == kind]))
            for kind in (OBJECT, BACKGROUND)
        )
        spread.append(np.where(on, np.where(off, UNLABELLED, OBJECT), BACKGROUND))
    return np.where(spread[0] == spread[-1], spread[0], UNLABELLED)


def initial_masks(
    sam: Sam, embedded: list[dict[str, Embedding]], prompts: list[Prompt], size: Size
) -> list[InitialMask]:
    """One mask a prompt set, from each modality's views (equations 1 and 2)."""
    by_modality = [_average_views(sam, views, prompts, size) for views in embedded]
    masks = []
    for answers in zip(*by_modality, strict=True):
        (rgb, rgb_score), (depth, depth_score) = answers[0], answers[-1]
        shared, either = ((rgb > 0.5) & (depth > 0.5)).sum(), ((rgb > 0.5) | (depth > 0.5)).sum()
        # Without depth there is nothing to be consistent with, so SAM's own score ranks.
        consistency = shared / (either + 1e-6) if len(answers) == 2 else rgb_score
        mixed = (rgb_score * rgb + depth_score * depth) / (rgb_score + depth_score)
        masks.append(InitialMask(mixed, float(consistency)))
    return masks


def _average_views(
    sam: Sam, views: dict[str, Embedding], prompts: list[Prompt], size: Size
) -> list[tuple[np.ndarray, float]]:
    logits, scores = [], []
    for name, embedding in views.items():
        moved = [Prompt(VIEWS[name].points(p.points, size), p.is_object) for p in prompts]
        answers = [sam.single(masks) for masks in sam.decode(embedding, moved)]
        logits.append([VIEWS[name].restore(grid) for grid, _ in answers])
        scores.append([score for _, score in answers])
    return [
        ((np.tanh(resize(grid, size) / 2) + 1) / 2, max(float(score), 1e-6))
        for grid, score in zip(np.mean(logits, axis=0), np.mean(scores, axis=0), strict=True)
    ]


def fuse(masks: list[InitialMask], kept: int | None) -> tuple[np.ndarray, float]:
    """The `kept` most consistent masks by weight (equation 3), or else the plain mean of all."""
    ranked = sorted(masks, key=lambda mask: -mask.consistency)[:kept]
    scores = np.array([mask.consistency for mask in ranked], np.float32)
    weights = scores if kept and scores.any() else None
    return np.average([m.probability for m in ranked], axis=0, weights=weights), float(
        scores.mean()
    )


def crf_kernels(images: list[np.ndarray]) -> list[Kernel]:
    """For the photo and, if there is one, its HHA image (section V-A)."""
    return [Kernel(3, 3), Kernel(5, 30, images[0], 5), *(Kernel(3, 15, h, 5) for h in images[1:])]


def refine(mask: np.ndarray, images: list[np.ndarray]) -> np.ndarray:
    return dense_crf(np.where(mask, 1, -1) * np.log(0.7 / 0.3), crf_kernels(images), 10)
