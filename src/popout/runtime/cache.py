"""The cache folder, and keys made from content."""

import hashlib
import os
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("POPOUT_CACHE") or user_cache_path("popout"))


def digest(*parts: object) -> str:
    """A key that changes whenever an array's content or another part's `repr` does."""
    key = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            key.update(f"{part.dtype}{part.shape}".encode())
            key.update(np.ascontiguousarray(part).data)
        else:
            key.update(part if isinstance(part, bytes) else ascii(part).encode())
        key.update(b"\0")
    return key.hexdigest()[:32]


def seed_from(*parts: object) -> int:
    """A seed that belongs to some content, whatever came before it."""
    return int(digest(*parts)[:15], 16)
