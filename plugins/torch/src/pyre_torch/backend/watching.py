"""Tells when parameters may have changed, without reading them, and of which ones that cannot be told.

PyTorch counts the writes to a tensor, but not those through `.data`. It does end a storage's copy-on-write state at any
write, and when it lends the memory to numpy or DLPack. So storages that nothing else refers to are put into that state,
which copies nothing. Memory that PyTorch has not allocated cannot take it, but the system may know of writes to it.
"""

from __future__ import annotations

import threading
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

import numpy as np
import torch

from pyre.system.mappings import FilePages
from pyre_torch.backend.layouts import array_at

_is_marked = torch._C._is_cow_tensor
_lock = threading.Lock()


class _Marks:
    """How often a storage has been marked. One watch wipes the trace of a write, and the others must learn of it."""

    count = 0

    def mark(self, x: torch.Tensor, users: int) -> bool:
        """False if it cannot be, or if more than its `users` hold it: any other may be a numpy array."""
        if self.count and _is_marked(x):
            return True
        if _holders(x) == (1, 1 + users):
            with suppress(RuntimeError):
                torch._lazy_clone(x)
                self.count += 1
                return True
        return False


_marks: WeakValueDictionary[int, _Marks] = WeakValueDictionary()


def _span(x: torch.Tensor) -> range:
    count = 1 + sum((size - 1) * step for size, step in zip(x.shape, x.stride())) if x.numel() else 0
    return range(x.const_data_ptr(), x.const_data_ptr() + count * x.itemsize)


def checksum(x: torch.Tensor) -> int:
    return zlib.crc32(array_at(x.const_data_ptr(), [len(_span(x))], np.uint8).data)


def _holders(x: torch.Tensor) -> tuple[int, int]:
    """How many refer to the tensor, and to its storage. Python's own object for each is one."""
    return x._use_count(), torch._C._storage_Use_Count(x.untyped_storage()._cdata)


class Watch:
    """It holds no tensor. Each call must bring tensors in the same memory."""

    watched: set[int]  # the positions of those that cannot change unnoticed

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._start(tensors)

    def touched(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        """The positions of those that may have changed since the last time. Then `watched` may change too."""
        before, signs = self._seen, self._signs(tensors)
        mapped = self._pages.touched()
        if signs == before and not mapped:
            return []
        self._start(tensors)
        return [i for i, sign in enumerate(signs) if sign != before[i] or i in mapped]

    def _signs(self, tensors: Sequence[torch.Tensor]) -> list[object]:
        """One that is not watched may become so, once its other holders have gone."""
        return [
            (has_version and x._version, _is_marked(x), marks.count) if is_watched else _holders(x)
            for x, (is_watched, has_version, marks) in zip(tensors, self._facts)
        ]

    def _start(self, tensors: Sequence[torch.Tensor]) -> None:
        storages = [x.untyped_storage()._cdata for x in tensors]
        users = Counter(storage for _, storage in set(zip(map(id, tensors), storages)))
        with _lock:
            marks = [_marks.setdefault(storage, _Marks()) for storage in storages]
            marked = {i for i, x in enumerate(tensors) if marks[i].mark(x, users[storages[i]])}
            self._pages = FilePages({i: _span(x) for i, x in enumerate(tensors) if i not in marked})
            self.watched = marked | self._pages.watched
            self._facts = [(i in self.watched, not x.is_inference(), marks[i]) for i, x in enumerate(tensors)]
            self._seen = self._signs(tensors)
