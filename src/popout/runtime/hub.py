"""Finding pretrained weights on disk or on the Hugging Face hub."""

from pathlib import Path

from popout.runtime.errors import PopoutError, first_line

_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")


def model_folder(name: str | Path, how_to_give_folder: str) -> Path:
    """The folder with a model's `config.json` and safetensors weights, downloaded if need be.

    A cached copy is used without asking the hub, so it works offline and never changes by itself.
    """
    folder = Path(name).expanduser()
    if not folder.is_dir():
        if isinstance(name, Path) or folder.exists() or name.count("/") != 1 or name[0] in "./~":
            raise PopoutError(f"{name}: no such model folder; {how_to_give_folder}")
        folder = _from_hub(name, how_to_give_folder)
    if not _is_complete(folder):
        raise PopoutError(
            f"{name}: holds no config.json with model.safetensors; {how_to_give_folder}"
        )
    return folder


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any((folder / n).is_file() for n in _WEIGHTS)


def _from_hub(name: str, how_to_give_folder: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str) and _is_complete(Path(cached).parent):
            return Path(cached).parent
        return Path(snapshot_download(name, allow_patterns=["*.json", "model*.safetensors"]))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise PopoutError(
            f"{name}: cannot download the weights ({first_line(error)}); {how_to_give_folder}"
        ) from error
