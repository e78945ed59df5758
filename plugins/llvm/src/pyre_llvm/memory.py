"""Memory for code, weights, arenas and results."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial

import numpy as np

from pyre import Error, system
from pyre.ir import Array, Type

ALIGNMENT = 64
SPARE_BYTES, PATIENCE = 32 << 20, 8  # memory that has had far too much room for so many calls is given back
_HUGE_PAGE = 2 << 20
_WORTH_CHECKING = 16 << 20  # bytes; Python itself takes more, and the limit is read from several files
_WORTH_ALIGNING = 1 << 13  # bytes of a result; aligning one takes a microsecond
_lasting: dict[bytes, memoryview] = {}


def address(memory: memoryview) -> int:
    return np.frombuffer(memory, np.uint8).ctypes.data


def rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def check_room(size: int, what: str) -> None:
    """Refuse what cannot fit, since the system would grant it and then kill the process."""
    if size > _WORTH_CHECKING and size > (room := system.memory_bytes()):
        raise Error(f"the program needs {size:,} bytes for {what}, and this machine has {room:,} for this process")


def allocate(size: int, what: str) -> memoryview:
    """Zeroed pages; huge ones, where there are enough bytes and the system has them."""
    check_room(size, what)
    huge = size >= _HUGE_PAGE // 4
    try:
        pages = system.new_pages(size + (2 * _HUGE_PAGE if huge else 1), huge=huge)
    except OSError as error:
        raise Error(f"cannot get {size:,} bytes for {what}: {error.strerror}") from None
    start = -address(pages) % _HUGE_PAGE if huge else 0
    return pages[start : start + size]


def executable(code: bytes | memoryview) -> memoryview:
    try:
        return system.executable_pages(code)
    except OSError as error:
        raise Error(f"this system does not let Pyre run the code that it generates: {error.strerror}") from None


def load_code(code: bytes) -> int:
    """The address of a copy that can run, and that lasts as long as the process."""
    if code not in _lasting:
        _lasting.setdefault(code, executable(code))  # if two threads meet here, both get the copy that stays
    return address(_lasting[code])


def result_maker(type: Type) -> Callable[[], Array]:
    """What makes a new array for a result. A large one starts on a cache line."""
    shape, dtype, size = type.sizes, type.dtype, type.count * type.dtype.itemsize
    if size < _WORTH_ALIGNING:
        return partial(np.empty, shape, dtype)
    check_room(size, f"its result {type}")

    def make() -> Array:
        raw = np.empty(size + ALIGNMENT, np.uint8)
        return np.ndarray(shape, dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % ALIGNMENT)

    return make
