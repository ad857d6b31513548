"""Find the main object in a photo, with or without depth, and learn to from scribbles."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from popout.runtime.extras import has_training_extra, require_training_extra

if TYPE_CHECKING:
    from popout.annotation.annotate import annotate as annotate
    from popout.checking.check import check as check
    from popout.data.objects import Object as Object
    from popout.demonstration.demo import demo as demo
    from popout.evaluation.evaluate import evaluate as evaluate
    from popout.labeling.label import label as label
    from popout.labeling.labeler import Labeler as Labeler
    from popout.labeling.result import Label as Label
    from popout.prediction.detector import Detector as Detector
    from popout.prediction.export import export as export
    from popout.prediction.predict import predict as predict
    from popout.prediction.result import Prediction as Prediction
    from popout.runtime.errors import PopoutError as PopoutError
    from popout.training.train import train as train

# Each name is imported when first used, so that `--help` and `evaluate` never load PyTorch.
_MODULES = {
    "annotate": "annotation.annotate",
    "check": "checking.check",
    "demo": "demonstration.demo",
    "evaluate": "evaluation.evaluate",
    "export": "prediction.export",
    "label": "labeling.label",
    "Label": "labeling.result",
    "Labeler": "labeling.labeler",
    "Object": "data.objects",
    "Detector": "prediction.detector",
    "predict": "prediction.predict",
    "Prediction": "prediction.result",
    "PopoutError": "runtime.errors",
    "train": "training.train",
}
__all__ = list(_MODULES)
_NEED_TRAINING_EXTRA = "annotate", "demo", "export", "label", "Labeler", "train"


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'popout' has no attribute {name!r}")
    if name in _NEED_TRAINING_EXTRA and not has_training_extra():
        # It fails when called, so that `from popout import *` and `help` still work.
        return lambda *_, **__: require_training_extra(f"popout {name}")
    return getattr(import_module(f"popout.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
