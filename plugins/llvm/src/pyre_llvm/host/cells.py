"""Memory for buffers whose sizes come from data. Compiled code grows it through `@grow` of cells.ll."""

from __future__ import annotations

import ctypes
import math
import mmap
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre import Error, system
from pyre.ir import Array
from pyre_codegen.schedule import SizeFacts
from pyre_llvm import memory

_ROOM, _WANTED = 2, 3  # words of the record: the bytes that cells may still take, and those that one could not get
_WORTH_GIVING = 4 << 20  # bytes of a result that keeps its pages; a smaller one is copied out


class _Pages:
    """Unmaps its pages when the last array on them goes."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, False)}
        weakref.finalize(self, system.free_pages, address, size).atexit = False


def _release(cells: Array) -> None:
    for cell in cells:
        address, size, _ = cell.tolist()
        cell[:] = 0
        if size:
            system.free_pages(address, size)


class Cells:
    """The cells of one call at a time. The next call finds them as large as this one left them."""

    def __init__(self, facts: SizeFacts, grow: int, threads: int) -> None:
        self._record, self._cells = facts.new_record()
        self._limit = self._room = system.memory_bytes()
        self._idle_calls = 0
        self._record[:3] = grow, threads, self._room
        self.address = self._record.ctypes.data
        weakref.finalize(self, _release, self._cells).atexit = False  # a daemon thread may still be running on them

    def leave_aside(self, size: int) -> None:
        """Count the bytes that the call takes elsewhere."""
        if self._limit - size != self._room:
            self._record[_ROOM] += self._limit - size - self._room
            self._room = self._limit - size

    def result(self, cell: int, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        """What a cell holds, as an array of the caller's."""
        size, (address, held, _) = math.prod(shape) * dtype.itemsize, self._cells[cell].tolist()
        if size > held:  # the function has left early, and its results mean nothing
            return np.empty([0] * len(shape), dtype)
        if size < _WORTH_GIVING:
            try:
                array = np.empty(shape, dtype)
            except ValueError:  # the other sizes of one without elements
                raise Error(f"cannot make a result of the shape {list(shape)}") from None
            ctypes.memmove(array.ctypes.data, address, size)
            return array
        self._cells[cell] = 0
        self._record[_ROOM] += held
        if (kept := size + -size % mmap.PAGESIZE) < held:
            system.shorten_pages(address, held, kept)
        return np.asarray(_Pages(address, size)).view(dtype).reshape(shape)

    def shortage(self, name: str) -> Error:
        """The error for a cell that could not grow."""
        wanted, held = int(self._record[_WANTED]), self._limit - int(self._record[_ROOM])
        self._give_back()
        return Error(
            f"@{name} needs {wanted:,} bytes for a tensor whose size comes from data, besides the {held:,} that it"
            f" holds, and this machine has {self._limit:,} for this process"
        )

    def finish_call(self) -> None:
        """Give them back if they crowd the next call, or have long had far too much room."""
        held = self._room - int(self._record[_ROOM])
        if held > memory.SPARE_BYTES:
            used = self._cells[:, 2]
            self._idle_calls = self._idle_calls + 1 if held > 2 * int(used.sum()) + memory.SPARE_BYTES else 0
            used[:] = 0
            if self._idle_calls > memory.PATIENCE or held > self._room // 4:
                self._give_back()

    def _give_back(self) -> None:
        _release(self._cells)
        self._record[_ROOM], self._idle_calls = self._room, 0
