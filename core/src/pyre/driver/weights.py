"""Copies of weights, for an executable that would otherwise go on reading its caller's arrays."""

from __future__ import annotations

from pyre.ir import Array, Constant, Module, compact


def copy_weights(module: Module) -> None:
    """Constants that share their elements go on sharing them, and a splat stays one element."""
    copies: dict[object, tuple[Array, Array]] = {}  # each with its original, whose address must not be used again
    for op in module.walk():
        for name, value in op.attrs.items():
            if isinstance(value, Constant):
                array = compact(value.array)
                if (key := (array.ctypes.data, array.dtype, array.shape, array.strides)) not in copies:
                    copies[key] = array, array.copy("K")
                op.attrs[name] = Constant(copies[key][1], value.type)
