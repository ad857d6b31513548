"""A run on disk: its settings, its checkpoint, and its scratch space."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomli_w
import torch

from popout.labeling.labeler import Labeler
from popout.models.base import SaliencyModel
from popout.models.store import (
    FORMAT_VERSION,
    load_weights,
    own_weights,
    read_tensors,
    save_model,
    write_tensors,
)
from popout.runtime.errors import PopoutError
from popout.runtime.files import write_text
from popout.runtime.settings import read_config
from popout.training.plan import make_plan

FILES = "settings.toml", "checkpoint.safetensors", "config.json", "model.safetensors", "report.html"


@dataclass
class History:
    """`losses` has a value a step, and `validations` a row of step and scores for each.

    No step before `first_choice` can be the best, because its model has been lost.
    """

    losses: list[float] = field(default_factory=list)
    validations: list[dict[str, float]] = field(default_factory=list)
    first_choice: int = 0

    @property
    def step(self) -> int:
        return len(self.losses)

    @property
    def best_step(self) -> int:
        choices = [row for row in self.validations if row["step"] >= self.first_choice]
        return int(max(reversed(choices), key=lambda row: row["s"])["step"])


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.scratch = path, path / ".scratch"
        self._settings, self._checkpoint = path / "settings.toml", path / "checkpoint.safetensors"

    def require_same(self, settings: dict[str, dict[str, Any]]) -> None:
        """Refuses a folder that holds another run, or a model that no run here made."""
        if not self._checkpoint.exists():
            taken = [n for n in ("config.json", "model.safetensors") if (self.path / n).exists()]
            if taken:
                raise PopoutError(
                    f"{self.path / taken[0]}: would be overwritten; choose another -o"
                )
            return
        stored = read_config(self._settings)
        # Settings that a later release adds were at their defaults.
        stored |= make_plan(stored["model"], stored["train"], None).tables()
        if stored["label"]:
            stored["label"] = Labeler(config=stored).settings()
        for table, values in settings.items():
            for name in sorted(values.keys() | stored[table].keys()):
                if (before := stored[table].get(name)) != values.get(name):
                    raise PopoutError(
                        f"{self.path}: holds a run with {table}.{name} = {before}, not "
                        f"{values.get(name)}; choose another -o, and --from to build on this run"
                    )

    def write_settings(self, settings: dict[str, dict[str, Any]]) -> None:
        write_text(self._settings, tomli_w.dumps(settings))

    def save_model(self, model: SaliencyModel, kind: str) -> None:
        save_model(model, kind, self.path)

    def has_weights(self) -> bool:
        try:
            return bool(read_tensors(self.path / "model.safetensors")[0])
        except PopoutError:
            return False

    def has_report(self) -> bool:
        return (self.path / "report.html").exists()

    def restore_description(self, model: SaliencyModel, kind: str) -> None:
        """Writes a missing `config.json`. The weights stay, as they may beat the checkpoint's."""
        if not (self.path / "config.json").exists():
            save_model(model, kind, self.scratch)
            write_text(self.path / "config.json", (self.scratch / "config.json").read_text())

    def save(
        self, model: SaliencyModel, optimizer: torch.optim.Optimizer, history: History, origin: str
    ) -> None:
        """One file, so that its parts always belong together. The step decides the rest."""
        tensors = {f"model/{name}": value for name, value in own_weights(model).items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
        notes = {"format_version": FORMAT_VERSION, "origin": origin, "history": asdict(history)}
        write_tensors(self._checkpoint, tensors, {"run": json.dumps(notes)})

    def restore(
        self, model: SaliencyModel, optimizer: torch.optim.Optimizer, origin: str
    ) -> History:
        """`origin` is a digest of the data and of everything else that settings leave out."""
        if not self._checkpoint.exists():
            return History()
        tensors, metadata = read_tensors(self._checkpoint)
        notes = json.loads(metadata["run"])
        if notes["format_version"] > FORMAT_VERSION:
            raise PopoutError(f"{self._checkpoint}: has a newer format; upgrade popout")
        if notes["origin"] != origin:
            self.clear_scratch()
            raise PopoutError(
                f"{self.path}: holds a run with other images, labels, --from or process count; "
                "choose another -o, and --from to build on this run"
            )
        weights: dict[str, torch.Tensor] = {}
        states: dict[int, dict[str, torch.Tensor]] = {}
        for key, value in tensors.items():
            part, *index, name = key.split("/")
            (weights if part == "model" else states.setdefault(int(index[0]), {}))[name] = (
                value.clone()
            )
        load_weights(model, weights, self._checkpoint)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": states})
        for weight, state in optimizer.state.items():
            for name in ("exp_avg", "exp_avg_sq"):  # fused AdamW assumes the weight's own layout
                state[name] = torch.empty_like(weight).copy_(state[name])
        return History(**notes["history"])

    def clear_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        for draft in [*self.path.glob(".*.part"), *self.path.glob(".tmp??????")]:  # from a kill
            draft.unlink(missing_ok=True)
