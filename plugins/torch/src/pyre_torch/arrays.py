"""PyTorch's tensors and dtypes as numpy's."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
import torch

from pyre import Error
from pyre_stablehlo.tensors import Tensor

_PLAIN = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_NARROW = "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"
_BITS = {1: torch.uint8, 2: torch.int16}

DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    getattr(torch, name): np.dtype(getattr(ml_dtypes, name, name)) for name in f"{_PLAIN} {_NARROW}".split()
}


def dtype_of(dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in DTYPES:
        raise Error(f"tensors of {dtype} are not supported")
    return DTYPES[dtype]


def converted(x: Tensor, dtype: Any) -> Tensor:
    """As PyTorch converts: a complex number is true unless it is 0, and a float wraps around in a narrow integer."""
    dtype = np.dtype(dtype)
    if x.type.is_complex and dtype.kind == "b":
        return x != 0
    is_narrowed = dtype.kind in "iu" and dtype.itemsize < 4 and not x.type.is_integer
    return (x.astype("i4") if is_narrowed else x).astype(dtype)


def array_of(x: torch.Tensor) -> np.ndarray[Any, Any]:
    """It shares the tensor's memory."""
    if x.device.type != "cpu" or x.layout != torch.strided:
        raise Error(f"needs a dense tensor on the CPU, not one with the layout {x.layout} on {x.device}")
    dtype, x = dtype_of(x.dtype), x.detach().resolve_conj().resolve_neg()
    return x.view(_BITS[dtype.itemsize]).numpy().view(dtype) if dtype.name in _NARROW.split() else x.numpy()
