"""Runs compiled code where a stray access shows: in a child process, between pages that it may not touch."""

import faulthandler
import mmap
import multiprocessing
import os
import signal
import warnings
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from pyre import system
from pyre_llvm import memory

_FILLER = 0x7B  # a large number in each type, so that reading what was never stored changes a result
_PATIENCE = 60  # seconds


class Fences:
    """Memory that ends at a forbidden page, or with `low`, starts at one."""

    def __init__(self, low):
        self._low, self._made = low, []

    def allocate(self, size, alignment):
        span = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, span + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
        inside = pages[mmap.PAGESIZE : mmap.PAGESIZE + span]
        inside[:] = _FILLER
        _protect(pages[: mmap.PAGESIZE], 0)
        _protect(pages[mmap.PAGESIZE + span :], 0)
        start = 0 if self._low else (span - size) // alignment * alignment
        self._made.append((inside, start, size))
        return inside[start : start + size]

    def input(self, array, donated=False):
        """A copy that cannot be written to, unless it is donated."""
        copy = self.allocate(array.nbytes, array.itemsize).view(array.dtype).reshape(array.shape)
        copy[...] = array
        if not donated:
            _protect(self._made[-1][0], mmap.PROT_READ)
        return copy

    def result_maker(self, type):
        size = type.count * type.dtype.itemsize
        alignment = memory.ALIGNMENT if size >= memory._WORTH_ALIGNING else type.dtype.itemsize
        return lambda: self.allocate(size, alignment).view(type.dtype).reshape(type.sizes)

    @contextmanager
    def installed(self):
        """Arenas and results come from here. At the end, the bytes around them are as they were."""
        original = memory.allocate

        def allocate(size, what):
            return self.allocate(size, memory.ALIGNMENT).data if "intermediate" in what else original(size, what)

        with mock.patch.multiple(memory, allocate=allocate, result_maker=self.result_maker, SPARE_BYTES=0):
            yield self
        for inside, start, size in self._made:
            assert (np.delete(inside, np.s_[start : start + size]) == _FILLER).all(), f"stores beside {size} bytes"


def _protect(pages, rights):
    assert not pages.size or system.libc.mprotect(pages.ctypes.data, pages.size, rights) == 0


def in_child(function):
    """What `function` returns in a forked process. Raises AssertionError if it fails, crashes or hangs."""
    if not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    reader, writer = multiprocessing.Pipe(duplex=False)

    def main():
        faulthandler.disable()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_PATIENCE)
        try:
            writer.send((function(), None))
        except Exception as error:
            writer.send((None, f"{type(error).__name__}: {error}"))

    child = multiprocessing.get_context("fork").Process(target=main)
    with warnings.catch_warnings(action="ignore"), reader:  # about threads, which the child does not need
        child.start()
        writer.close()
        try:
            result, error = reader.recv()
        except EOFError:
            child.join()
            raise AssertionError(f"the process ended with {signal.Signals(-child.exitcode).name}") from None
    child.join()
    assert error is None, error
    return result
