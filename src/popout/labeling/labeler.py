"""Scribble in, dense label out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.images import ImageLike
from popout.data.objects import with_depth
from popout.data.scene import Scene, read_scene
from popout.data.scribbles import OBJECT, ScribbleLike, scribble_name
from popout.labeling.recipes.paper import PaperConfig, label_by_paper
from popout.labeling.recipes.strokes.geometry import TooManyStrokes
from popout.labeling.recipes.strokes.recipe import StrokesConfig, label_by_strokes
from popout.labeling.result import Label
from popout.labeling.sam import Sam, sam_folder
from popout.runtime.cache import digest
from popout.runtime.device import pick_device
from popout.runtime.errors import PopoutError
from popout.runtime.settings import (
    ConfigLike,
    as_table,
    given,
    read_config,
    require_choice,
    updated,
)


@dataclass(frozen=True)
class Recipe:
    """`run(sam, scene, scribble, config)` makes a label from a scribble of the photo's size.

    Raise `version` when its results change, so that cached labels are made again.
    """

    run: Callable[[Sam, Scene, np.ndarray, Any], Label]
    config: Any
    version: int


RECIPES = {
    "strokes": Recipe(label_by_strokes, StrokesConfig(), version=2),
    "paper": Recipe(label_by_paper, PaperConfig(), version=1),
}


class Labeler:
    """Turns scribbles into masks. SAM is loaded when it is first needed.

    Args:
        recipe: "strokes" (the default) or "paper".
        sam: a hub name or folder of SAM or SAM 2; each recipe has its own default.
        config: a TOML file or mapping whose `label` table holds further settings.
        device: "cpu", "cuda" or "cuda:1". By default a GPU, if PyTorch has one.
    """

    def __init__(
        self,
        recipe: str | None = None,
        sam: str | Path | None = None,
        config: ConfigLike = None,
        *,
        device: str | None = None,
    ) -> None:
        self._device = device
        pick_device(device)  # a wrong name fails now, and not at the first label
        settings = read_config(config)["label"] | given(recipe=recipe, sam=sam and str(sam))
        self.recipe: str = settings.pop("recipe", "strokes")
        require_choice(self.recipe, RECIPES, "recipe")
        for name, other in RECIPES.items():
            if foreign := settings.keys() & (
                vars(other.config).keys() - vars(RECIPES[self.recipe].config).keys()
            ):
                raise PopoutError(f"label.{min(foreign)} is a setting of --recipe {name}")
        self.config = updated(RECIPES[self.recipe].config, settings, "label")

    def __call__(
        self,
        rgb: ImageLike,
        scribble: ScribbleLike,
        depth: ImageLike | None = None,
        *,
        depth_near: Near | None = None,
        depth_scale: float | None = None,
        intrinsics: Intrinsics | None = None,
    ) -> Label:
        """Each input is a path, a PIL image or an array. Strokes are 1 on the object, 2 off it."""
        scene = read_scene(rgb, depth, scribble, DepthOptions(depth_near, depth_scale, intrinsics))
        return self.label_scene(scene, scribble_name(scribble))

    def label_scene(self, scene: Scene, name: str = "the scribble") -> Label:
        scribble, recipe = scene.scribble, RECIPES[self.recipe]
        if scribble is None or not scribble.any():
            raise PopoutError(f"{name}: has no strokes; draw on the object, or remove the image")
        if not (on_object := scribble == OBJECT).any():
            return Label(on_object, 1.0)
        try:
            label = recipe.run(self.sam, scene, scribble, self.config)
        except TooManyStrokes as error:
            raise PopoutError(f"{name}: {error}") from None
        confidence = label.confidence if label.objects else 0.0
        return Label(label.mask, confidence, with_depth(label.objects, scene.depth))

    @cached_property
    def sam(self) -> Sam:
        return Sam.from_pretrained(self.config.sam, **given(device=self._device))

    def describe(self) -> str:
        method = "plain SAM" if self.settings().get("plain_sam") else f"the {self.recipe} recipe"
        return f"{method} with {self.config.sam}"

    def settings(self) -> dict[str, Any]:
        return {"recipe": self.recipe, **as_table(self.config)}

    def fingerprint(self) -> str:
        """Changes with the recipe, its settings and SAM's files."""
        files = sorted(sam_folder(self.config.sam).glob("*.safetensors"))
        weights = [(file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return digest(self.settings() | {"sam": weights}, RECIPES[self.recipe].version)
