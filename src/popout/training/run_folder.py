"""A run on disk: its settings, its checkpoint, and its scratch space."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import tomli_w
import torch
from filelock import FileLock, Timeout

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
from popout.runtime.cache import digest
from popout.runtime.errors import PopoutError
from popout.runtime.files import explaining_failure, remove_drafts, write_text
from popout.runtime.outputs import OutputFolder
from popout.runtime.processes import on_main_process
from popout.runtime.record import Entry
from popout.runtime.settings import read_config
from popout.training.plan import make_plan

_SETTINGS, _CHECKPOINT, _REPORT = "settings.toml", "checkpoint.safetensors", "report.html"
_DESCRIPTION, _WEIGHTS = "config.json", "model.safetensors"
_FILES = _SETTINGS, _CHECKPOINT, _REPORT, _DESCRIPTION, _WEIGHTS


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
        self.path, self._output = path, OutputFolder(path, "train")
        self.scratch = self._output.private / "scratch"
        self._settings, self._checkpoint = path / _SETTINGS, path / _CHECKPOINT

    @contextmanager
    def occupied(
        self, settings: dict[str, dict[str, Any]], inputs: Iterable[Path]
    ) -> Iterator[None]:
        """Keeps every other `train` out of the folder, and clears the scratch space afterwards."""

        def enter() -> None:
            is_new = not self._checkpoint.exists()
            self._output.require_free(_FILES if is_new else [], inputs)
            self._output.create()
            held.enter_context(self._lock())
            self.require_same(settings)  # another run may have ended here meanwhile
            if not is_new:
                self._adopt_unrecorded_run()
            self._output.require_free(_FILES)
            held.callback(self._output.close)
            held.callback(self._clear_scratch)
            held.enter_context(self._output.rewriting(_REPORT))

        with ExitStack() as held:
            on_main_process(enter)
            yield

    def require_same(self, settings: dict[str, dict[str, Any]]) -> None:
        """Refuses a folder that holds another run, or a model that no run here made."""
        if not self._checkpoint.exists():
            taken = [n for n in (_DESCRIPTION, _WEIGHTS) if (self.path / n).exists()]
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
        with self._output.rewriting(_SETTINGS) as path:
            write_text(path, tomli_w.dumps(settings))

    def save_model(self, model: SaliencyModel, kind: str) -> None:
        with self._output.rewriting(_WEIGHTS), self._output.rewriting(_DESCRIPTION):
            save_model(model, kind, self.path)

    def has_weights(self) -> bool:
        try:
            return bool(read_tensors(self.path / _WEIGHTS)[0])
        except PopoutError:
            return False

    def has_report(self) -> bool:
        return (self.path / _REPORT).exists()

    def restore_description(self, model: SaliencyModel, kind: str) -> None:
        """Writes a missing `config.json`. The weights stay, as they may beat the checkpoint's."""
        if not (self.path / _DESCRIPTION).exists():
            save_model(model, kind, self.scratch)
            with self._output.rewriting(_DESCRIPTION) as path:
                write_text(path, (self.scratch / _DESCRIPTION).read_text())

    def save(
        self, model: SaliencyModel, optimizer: torch.optim.Optimizer, history: History, origin: str
    ) -> None:
        """One file, so that its parts always belong together. The step decides the rest."""
        tensors = {f"model/{name}": value for name, value in own_weights(model).items()}
        for index, state in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
        notes = {"format_version": FORMAT_VERSION, "origin": origin, "history": asdict(history)}
        with self._output.rewriting(_CHECKPOINT) as path:
            write_tensors(path, tensors, {"run": json.dumps(notes)})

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

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """The operating system holds it, so it goes with a process that is killed."""
        lock = FileLock(self._output.private / "train.lock")
        with explaining_failure(self.path):
            try:
                lock.acquire(timeout=0)
            except Timeout:
                raise PopoutError(
                    f"{self.path}: another popout train is running here; wait for it, or choose "
                    "another -o"
                ) from None
        try:
            yield
        finally:
            lock.release()

    def _adopt_unrecorded_run(self) -> None:
        """A run from popout 0.1, or one copied without its record, is known by its checkpoint."""
        entry = self._output.record.entries.get(_CHECKPOINT)
        if entry is None or entry.written_by_ns is not None:
            for name in _FILES:
                self._output.adopt(Entry(name, "train"))
            # Its scratch space may also be the user's, but an example is named by its content.
            examples = self.path / ".scratch" / "examples"
            with suppress(OSError):
                for file in examples.glob("[0-9a-f]" * 32):
                    if file.name == digest(file.read_bytes()):
                        file.unlink()
                examples.rmdir()
                examples.parent.rmdir()

    def _clear_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        remove_drafts(self.path, older_than_seconds=0)
