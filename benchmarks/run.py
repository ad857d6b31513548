"""Times popout beside its peers. Name sections to run only those; `memory` runs only if named."""

import argparse
import importlib
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

SECTIONS = {
    "scan": "operations",
    "crf": "operations",
    "hha": "operations",
    "sam": "networks",
    "recipes": "networks",
    "models": "networks",
    "evaluate": "commands",
    "predict": "commands",
    "startup": "commands",
    "objects": "commands",
    "annotate": "annotating",
    "commands": "commands",
    "memory": "commands",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--data", type=Path, help="a scribbled data set for `recipes`")
    options = parser.parse_args()
    sections = options.sections or list(SECTIONS)[:-1]
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()}")
    if len(sections) > 1:  # a process each, so that none inherits another's heap or threads
        print(f"{platform.platform()}, {os.cpu_count()} cores", flush=True)
        data = ["--data", options.data] if options.data else []
        sys.exit(max(subprocess.call([sys.executable, __file__, name, *data]) for name in sections))
    with tempfile.TemporaryDirectory() as folder:
        getattr(importlib.import_module(SECTIONS[sections[0]]), sections[0])(
            Path(folder), options.data
        )
