"""Tells when parameters may have changed, without reading them.

PyTorch counts the writes to a tensor, but not those through `.data`. It does end a storage's copy-on-write state at any
write, so storages are put into that state, which copies nothing. Memory that is mapped or belongs to numpy cannot take
it, and PyTorch never learns of a write from outside. So a sample of each tensor's elements is compared too.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakSet

import numpy as np
import torch

from pyre.ir import Array
from pyre_torch.backend.layouts import array_at

_SAMPLE = 16  # runs of bytes in each tensor
_RUN = 16

_is_unwritten = torch._C._is_cow_tensor
_watches: WeakSet[Watch] = WeakSet()
_lock = threading.Lock()


def _bytes(x: torch.Tensor) -> Array:
    count = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride())) if x.numel() else 0
    return array_at(x.const_data_ptr(), [count * x.itemsize], np.uint8)


def checksum(x: torch.Tensor) -> int:
    return zlib.crc32(_bytes(x).data)


def _sample(x: torch.Tensor) -> Array:
    whole = _bytes(x)
    if len(whole) <= _SAMPLE * _RUN:
        return whole
    return np.ndarray([_SAMPLE], f"V{_RUN}", whole, 0, [(len(whole) - _RUN) // (_SAMPLE - 1)])


class Watch:
    """It holds no tensor. Each call must bring tensors in the same memory."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._samples = [_sample(x) for x in tensors]
        self._counts = [not x.is_inference() for x in tensors]
        self._storages = [x.untyped_storage()._cdata for x in tensors]
        self._seen: list[object] = []
        self._missed = set[int]()  # storages whose writes another watch has seen first, and has wiped the trace of
        self._note(tensors)

    def _signs(self, tensors: Sequence[torch.Tensor]) -> list[object]:
        return [
            (counts and x._version, _is_unwritten(x), sample.tobytes())
            for x, counts, sample in zip(tensors, self._counts, self._samples)
        ]

    def touched(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        """The positions of those that may have changed since the last time."""
        signs = self._signs(tensors)
        if signs == self._seen and not self._missed:
            return []
        missed, self._missed = self._missed, set()
        found = [i for i, storage in enumerate(self._storages) if signs[i] != self._seen[i] or storage in missed]
        self._note(tensors)
        return found

    def _note(self, tensors: Sequence[torch.Tensor]) -> None:
        with _lock:
            renewed = set()
            for x, storage in zip(tensors, self._storages):
                if not _is_unwritten(x):
                    with suppress(RuntimeError):
                        torch._lazy_clone(x)
                        renewed.add(storage)
            for other in _watches:
                other._missed |= renewed.intersection(other._storages) if other is not self else set()
            _watches.add(self)
            self._seen = self._signs(tensors)
