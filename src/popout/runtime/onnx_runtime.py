"""ONNX Runtime, with its telemetry off. Import it from here, and before any of its submodules."""

import os

# Its official builds report to their maker, unless this is set when they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

__all__ = ["onnxruntime"]
