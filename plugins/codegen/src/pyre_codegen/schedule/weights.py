"""The constant tensors of a module, as one run of bytes."""

from __future__ import annotations

import numpy as np

from pyre.ir import Constant
from pyre_codegen.derived import Derived


class Weights:
    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._places: dict[Constant, int] = {}
        self.size = 0

    def place(self, constant: Constant) -> int:
        """Its offset in bytes."""
        start = self._places.setdefault(constant, self.size)
        size = constant.type.count * constant.type.dtype.itemsize
        self.size = max(self.size, start + -(-size // self._alignment) * self._alignment)
        return start

    def write(self, memory: memoryview) -> None:
        """Copy each into `memory`. A packed or transposed one takes no memory until now."""
        for constant, start in self._places.items():
            out = np.ndarray(constant.type.sizes, constant.type.dtype, memory, start)
            if isinstance(constant, Derived):
                constant.write(out)
            else:
                out[...] = constant.array
