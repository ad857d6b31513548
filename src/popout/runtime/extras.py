"""What the plain install lacks."""

from importlib.util import find_spec

from popout.runtime.errors import SetupError

_HEAVY = "torch", "timm", "transformers", "accelerate", "numba"


def has_training_extra() -> bool:
    return all(find_spec(name) for name in _HEAVY)


def require_training_extra(what: str) -> None:
    if not has_training_extra():
        raise SetupError(f'{what} needs the train extra; in a clone, run: pip install ".[train]"')
