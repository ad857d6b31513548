"""What an exported model says about itself, in its metadata."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

METADATA_KEY = "popout"
EXPORT_VERSION = 1


@dataclass(frozen=True)
class Interface:
    """All that is needed to run a network: how to prepare its input, and how to sample from it.

    `size` and `geometry` are as `input_planes` takes them. `steps` is 0 without diffusion.
    """

    size: int
    geometry: bool
    steps: int


def encode_description(kind: str, settings: Mapping[str, object], interface: Interface) -> str:
    return json.dumps(
        {"format_version": EXPORT_VERSION, "model": kind, "settings": settings, **asdict(interface)}
    )


def decode_description(metadata: Mapping[str, str]) -> Interface:
    """Raises ValueError with the cause if popout cannot run this file."""
    if METADATA_KEY not in metadata:
        raise ValueError("it lacks the settings that popout export writes")
    stored = json.loads(metadata[METADATA_KEY])
    if stored["format_version"] > EXPORT_VERSION:
        raise ValueError("it has a newer format; upgrade popout")
    return Interface(int(stored["size"]), bool(stored["geometry"]), int(stored["steps"]))
