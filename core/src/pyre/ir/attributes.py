"""Attributes: the constant data on an op.

Where Python has the value, it is the attribute: `bool`, `str`, `tuple` for a list, `Dictionary`,
a `Type` or an `AffineMap`. The classes here are for the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyre.ir.types import Type

Array = NDArray[Any]
Attribute = Any
_HASHED_ELEMENTS = 64
_WORTH_SHARING = 1 << 18  # bytes


class Dictionary(dict[str, Attribute]):
    """A dictionary that can be part of an op's identity. Do not change one."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True, slots=True)
class Unit:
    """Says something by being there."""


UNIT = Unit()


@dataclass(frozen=True, slots=True)
class SymbolRef:
    name: str
    nested: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class DenseArray:
    """`array<i64: 1, 2>`"""

    element: Type
    values: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class DialectAttr:
    """`#name<body>`, kept as text until a field's kind reads it. `body` is None without the brackets."""

    name: str
    body: str | None = None


@dataclass(frozen=True, slots=True)
class OpaqueAttr:
    """A builtin attribute that Pyre only carries, as written."""

    text: str


def compact(array: Array) -> Array:
    """`array` with each broadcast axis cut to one element."""
    return array[(*(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides), ...)]


class Constant:
    """A number (`1 : i32`) or a tensor (`dense<1> : tensor<4xi32>`), compared bit for bit.

    `array` is read-only and may be a view: a splat holds one element, and a transposed weight is not copied.
    """

    __slots__ = ("array", "type")

    def __init__(self, value: ArrayLike, type: Type) -> None:
        array = np.asarray(value, type.dtype)
        self.array: Array = array.view() if array.shape == type.sizes else np.broadcast_to(array, type.sizes)
        self.array.flags.writeable = False
        self.type = type

    @property
    def splat(self) -> Array | None:
        """The value that all elements have, as an array of rank 0."""
        array = compact(self.array)
        if array.size == 0:
            return None
        corner: Any = (*[0] * array.ndim, ...)
        first = array[corner]
        if array.size == 1 or _same_bits(np.broadcast_to(first, array.shape), array):
            return first
        return None

    def item(self) -> Any:
        """The one element, as a Python number."""
        return self.array.item()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Constant) or self.type is not other.type:
            return False
        if not self.array.ndim:
            return self.array.tobytes() == other.array.tobytes()
        return self is other or _same_bits(*np.broadcast_arrays(compact(self.array), compact(other.array)))

    def __hash__(self) -> int:
        return hash((self.type, self.array.flat[:_HASHED_ELEMENTS].tobytes()))

    def __repr__(self) -> str:
        return f"Constant({self.array!r}, {self.type})"


def _same_bits(a: Array, b: Array) -> bool:
    """Of two arrays of one shape. Large weights nearly always differ at once, or else are the very same memory."""
    if a.flat[:_HASHED_ELEMENTS].tobytes() != b.flat[:_HASHED_ELEMENTS].tobytes():
        return False
    if a.size <= _HASHED_ELEMENTS or (a.ctypes.data, a.strides) == (b.ctypes.data, b.strides):
        return True
    chunks = np.nditer([a, b], ["external_loop", "buffered"], buffersize=1 << 14)
    return all(x.tobytes() == y.tobytes() for x, y in chunks)


_computed: WeakValueDictionary[object, Array] = WeakValueDictionary()


def interned(array: Array) -> Array:
    """A large new array, or an equal one that was given before: two functions often fold a weight in the same way."""
    if array.nbytes < _WORTH_SHARING or array.base is not None:
        return array
    sample = array.flat[:: array.size // _HASHED_ELEMENTS + 1].tobytes()
    found = _computed.setdefault((array.dtype, array.shape, sample), array)
    return found if _same_bits(found, array) else array
