"""Finding pretrained weights on disk or on the Hugging Face hub."""

import json
from pathlib import Path

from popout.runtime.errors import PopoutError, SetupError, first_line

# A frozen backbone is not saved with its model, so a change on the hub would change results.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
    "facebook/sam-vit-huge": "87aecf0df4ce6b30cd7de76e87673c49644bdf67",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
_OFFLINE_ADVICE = "run this once with a network, or point HF_HOME at a cache that has them"


class DownloadError(SetupError):
    """Its advice holds for every command. A caller may add its own options with ", or ..."."""


def model_folder(name: str | Path, how_to_give_folder: str = "") -> Path:
    """The folder with a model's `config.json` and safetensors weights, downloaded if need be.

    A cached copy is used without asking the hub, so it works offline and never changes by itself.
    """
    folder = Path(name).expanduser()
    advice = f"; {how_to_give_folder}" if how_to_give_folder else ""
    if not folder.is_dir():
        if isinstance(name, Path) or folder.exists() or name.count("/") != 1 or name[0] in "./~":
            raise PopoutError(f"{name}: no such model folder{advice}")
        folder = _from_hub(name, how_to_give_folder)
    if missing := _missing_files(folder):
        raise PopoutError(f"{name}: holds no {' or '.join(missing[:2])}{advice}")
    return folder


def weight_files(folder: Path) -> list[Path]:
    """`model.safetensors`, or the shards that its index names."""
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if whole.is_file() or not index.is_file():
        return [whole]
    try:
        shards = json.loads(index.read_bytes())["weight_map"].values()
        return [folder / shard for shard in sorted(set(shards))]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise PopoutError(f"{index}: is no index of shards ({first_line(error)})") from error


def _missing_files(folder: Path) -> list[str]:
    files = folder / "config.json", *weight_files(folder)
    return [file.name for file in files if not file.is_file()]


def _from_hub(name: str, how_to_give_folder: str) -> Path:
    """A download that was cut off is finished."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    revision = REVISIONS.get(name)
    try:
        cached = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(cached, str) and not _missing_files(Path(cached).parent):
            return Path(cached).parent
        patterns = ["*.json", "model*.safetensors"]
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        advice = ", or ".join(filter(None, [_OFFLINE_ADVICE, how_to_give_folder]))
        raise DownloadError(
            f"{name}: cannot download the weights ({first_line(error)}); {advice}"
        ) from error
