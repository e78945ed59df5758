"""Arrays of other libraries, such as PyTorch's, as numpy arrays that share their memory."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from pyre.diagnostics import raise_if_callers
from pyre.ir import Array

_CODE = 20  # the offset of the element type's code in a DLTensor, after its data, its device and its rank
_UNSIGNED = 1
# The element types that numpy refuses, by DLPack's code.
_EIGHT_BITS = "e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"
_NARROW = {4: "bfloat16"} | {code: f"float8_{name}" for code, name in enumerate(_EIGHT_BITS, 7)}

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def to_numpy(given: Any) -> Array:
    """Anything with DLPack, the array interface or a buffer, or nested lists."""
    if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack__"):
        return np.asarray(given)
    if hasattr(given, "resolve_neg"):  # PyTorch may negate lazily, and then exports the elements without their sign
        given = given.resolve_neg()
    try:
        return np.from_dlpack(given)
    except (BufferError, RuntimeError, TypeError) as error:
        raise_if_callers(error)
    try:
        return _narrow(given)
    except (BufferError, RuntimeError, TypeError) as error:
        raise_if_callers(error)
        if not hasattr(given, "__array__"):
            raise TypeError(error) from None
    try:
        return np.asarray(given)  # it may know how to copy itself from another device
    except RuntimeError as error:
        raise TypeError(error) from None


def is_writable(given: Any) -> bool:
    """Whether a write to `to_numpy(given)` changes it."""
    try:
        first, second = to_numpy(given), to_numpy(given)
    except (TypeError, ValueError, OverflowError):
        return False
    return first.flags.writeable and (not first.size or np.may_share_memory(first, second))


class _Exported:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: object) -> object:
        return self._capsule


def _narrow(given: Any) -> Array:
    """numpy takes the same bits once the tensor says that they are unsigned integers."""
    import ml_dtypes

    capsule = given.__dlpack__()
    code = ctypes.c_uint8.from_address(_pointer_in(capsule, b"dltensor") + _CODE)
    if code.value not in _NARROW:
        raise BufferError("numpy cannot read its memory or its element type")
    dtype, code.value = getattr(ml_dtypes, _NARROW[code.value]), _UNSIGNED
    exported: Any = _Exported(capsule)
    return np.from_dlpack(exported).view(dtype)
