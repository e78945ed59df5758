"""The constant tensors of a module, as one run of bytes."""

from __future__ import annotations

import numpy as np

from pyre.ir import Constant


class Weights:
    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._places: dict[Constant, int] = {}
        self.size = 0

    def place(self, constant: Constant) -> int:
        """Its offset in bytes."""
        start = self._places.setdefault(constant, self.size)
        self.size = max(self.size, start + -(-constant.array.nbytes // self._alignment) * self._alignment)
        return start

    def write(self, memory: memoryview) -> None:
        """Copy each into `memory`. A packed or transposed one is only a view until now."""
        for constant, start in self._places.items():
            array = constant.array
            np.ndarray(array.shape, array.dtype, memory, start)[...] = array
