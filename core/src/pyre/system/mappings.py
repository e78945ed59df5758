"""Notices writes to memory that is a private mapping of a file, where safetensors leaves a model's parameters.

Linux gives the process a page of its own at the first write, however that is made, and tells which pages those are.
On other systems nothing is watched.
"""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

__all__ = ["FilePages"]

_HELD, _OF_FILE = np.uint64(3 << 62), np.uint64(1 << 61)  # bits of a page's entry; held in memory or in swap


def _private_mappings() -> Iterator[tuple[range, bytes]]:
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, access, *_, name = line.split(maxsplit=5)
            if access.endswith(b"p") and name.startswith(b"/") and os.path.isfile(name):
                yield range(*(int(end, 16) for end in span.split(b"-"))), name


def _are_unwritten(runs: list[range]) -> bool:
    try:
        with open("/proc/self/pagemap", "rb", buffering=0) as table:
            entries = b"".join([os.pread(table.fileno(), 8 * len(run), 8 * run.start) for run in runs])
    except OSError:
        return False
    states = np.frombuffer(entries, np.uint64)
    return not (states[states & _OF_FILE == 0] & _HELD).any()


def _version(file: bytes) -> object:
    with suppress(OSError):
        return os.stat(file).st_ctime_ns
    return None


class FilePages:
    """Of some spans of addresses, `watched` has the keys of those that still hold what their files do."""

    def __init__(self, spans: Mapping[int, range]) -> None:
        mappings = list(_private_mappings()) if spans else []
        self.watched, self._versions, self._runs = set[int](), dict[bytes, object](), list[range]()
        for key, span in sorted(spans.items(), key=lambda item: item[1].start):
            files = [file for whole, file in mappings if span and span[0] in whole and span[-1] in whole]
            pages = range(span.start // mmap.PAGESIZE, -(-span.stop // mmap.PAGESIZE))
            if files and _are_unwritten([pages]):
                self.watched.add(key)
                self._versions[files[0]] = _version(files[0])
                last = self._runs.pop() if self._runs and self._runs[-1].stop >= pages.start else pages
                self._runs.append(range(last.start, max(last.stop, pages.stop)))

    def touched(self) -> set[int]:
        """All of them if any has been written to, or if a file has. Otherwise none."""
        is_same = all(_version(file) == version for file, version in self._versions.items())
        return set() if not self._runs or (is_same and _are_unwritten(self._runs)) else self.watched
