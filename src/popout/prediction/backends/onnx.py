"""Running an exported model in ONNX Runtime."""

import os
import threading
from pathlib import Path
from typing import Any

import numpy as np

from popout.models.description import decode_description
from popout.models.sampling import Denoiser
from popout.prediction.backends import Backend
from popout.runtime.cache import digest
from popout.runtime.device_names import chosen_device
from popout.runtime.errors import PopoutError, first_line
from popout.runtime.jobs import cores
from popout.runtime.onnx_runtime import onnxruntime

_CPU = "CPUExecutionProvider"
_GPUS = "CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider"
_ERRORS_ONLY = 3


def providers_for(device: str | None) -> list[Any] | None:
    """ONNX Runtime's providers for a device such as "cuda:1"; None if it cannot use that device."""
    gpus = [name for name in _GPUS if name in onnxruntime.get_available_providers()]
    kind, index = chosen_device(device) or ("cuda" if gpus else "cpu", None)
    if kind == "cpu":
        return [_CPU]
    if kind != "cuda" or not gpus:
        return None
    return [(gpus[0], {"device_id": index or 0}), _CPU]


class OnnxBackend(Backend):
    def __init__(self, path: Path, device: str | None = None) -> None:
        self._path, self._providers = path, providers_for(device)
        if self._providers is None:
            raise PopoutError(
                f"{path}: the installed ONNX Runtime cannot use this device; use --device cpu, "
                "or install onnxruntime-gpu for a CUDA GPU"
            )
        self._sessions: dict[int, onnxruntime.InferenceSession] = {}
        self._opening = threading.Lock()
        try:
            self._graph = path.read_bytes()
            self.interface = decode_description(self._session().get_modelmeta().custom_metadata_map)
        except Exception as error:  # ONNX Runtime's errors share no base
            raise PopoutError(f"{path}: is not a usable model ({first_line(error)})") from error

    def denoiser(self, rgb: np.ndarray, depth: np.ndarray) -> Denoiser:
        session = self._session()

        def denoise(noisy: np.ndarray, log_snr: np.ndarray) -> np.ndarray:
            feed = {"rgb": rgb, "depth": depth, "noisy": noisy, "log_snr": log_snr}
            return session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})[
                0
            ]

        return denoise

    def fingerprint(self) -> str:
        return digest(self._graph)

    def _session(self) -> onnxruntime.InferenceSession:
        """This process's own. A forked worker lacks the threads of its parent's, and gets one."""
        with self._opening:
            if os.getpid() not in self._sessions:
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = 1 if self._sessions else cores()
                options.log_severity_level = _ERRORS_ONLY
                # Between images the cores are needed to read and write files.
                options.add_session_config_entry("session.force_spinning_stop", "1")
                self._sessions[os.getpid()] = onnxruntime.InferenceSession(
                    self._graph, options, self._providers
                )
            return self._sessions[os.getpid()]
