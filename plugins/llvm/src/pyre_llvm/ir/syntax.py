"""How LLVM's text spells types and constants.

Floats narrower than f32 and complex numbers are integers here: only their bits are moved about.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from pyre import Error
from pyre.ir import Array, Type, f32, f64, index
from pyre_codegen.schedule import POINTER

_NAMES = {f32: "float", f64: "double", POINTER: "ptr"}


@cache
def spelling(index_bits: int) -> Callable[..., str]:
    """The function from a type and a number of lanes to the type of such a register."""
    return cache(partial(_spelled, index_bits))


def _spelled(index_bits: int, type: Type, lanes: int = 0) -> str:
    if type.dtype.kind == "O" and type is not POINTER:
        raise Error(f"cannot compile values of type {type}")
    scalar = _NAMES.get(type) or f"i{index_bits if type is index else type.bits}"
    return f"<{lanes} x {scalar}>" if lanes else scalar


@cache
def stored_type(type: Type) -> str:
    """What an element is in memory, where it takes whole bytes as it does in numpy."""
    return _NAMES.get(type) or f"i{8 * type.dtype.itemsize}"


def alignment(type: Type) -> int:
    return 1 if type is POINTER else type.dtype.alignment


def integer(value: int, scalar: str) -> str:
    """`value`, wrapped around to fit."""
    half = 1 << int(scalar[1:]) - 1
    return str((value + half) % (2 * half) - half) if half > 1 else ("false", "true")[value & 1]


def literal(element: Array, scalar: str) -> str:
    """One element as a constant of the LLVM type `scalar`."""
    bits = int.from_bytes(element.tobytes(), "little")
    if scalar[0] == "i":
        return integer(bits, scalar)
    if np.isnan(element):  # widening would change a signalling one
        return f"bitcast (i{8 * element.itemsize} {bits} to {scalar})"
    return f"0x{struct.pack('>d', float(element)).hex().upper()}"


def byte_string(data: bytes | bytearray) -> str:
    escaped = "\\" + data.hex("\\") if data else ""
    return f'[{len(data)} x i8] c"{escaped}"'
