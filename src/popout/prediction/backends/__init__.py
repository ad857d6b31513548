"""Backends run a network, and nothing else: prepared arrays in, logits out."""

from abc import ABC, abstractmethod

import numpy as np

from popout.models.description import Interface
from popout.models.sampling import Denoiser


class Backend(ABC):
    interface: Interface

    @abstractmethod
    def denoiser(self, rgb: np.ndarray, depth: np.ndarray) -> Denoiser:
        """The network for one image's planes, [1, 3, S, S] and [1, 1 or 5, S, S] in float32."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes with the network's settings and weights."""
