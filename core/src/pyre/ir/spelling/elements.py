"""The numbers of a constant, to and from text. Large ones go as hex, and never become Python lists."""

from __future__ import annotations

import binascii
import logging
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyre.diagnostics import Error, plural
from pyre.ir.attributes import Array, Constant
from pyre.ir.types import ComplexType, IntegerType, TensorType, Type, finfo, i64

_log = logging.getLogger("pyre")
NUMBER = r"[-+]?(?:0x[0-9A-Fa-f]++|\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?)|true|false"
_ITEMS = re.compile(rf"(?:[\s\[(]*+(?:{NUMBER})[\s\])]*+(?:,|\Z))*+", re.ASCII)
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b"[](),"))
_WITHOUT_PUNCTUATION = str.maketrans("[](),", "     ")
_CHUNK = 1 << 17  # characters read at a time: few enough to stay in the CPU's cache
_LARGEST_SPARSE = 1 << 26  # elements, since it is held as a dense one
_LONGEST_LIST = 100  # more elements are printed as hex, as MLIR does


def storage_type(type: Type) -> Type:
    """The type of the numbers that the text holds. A dialect's type may name one as `storage`."""
    element: Type = getattr(type.element, "storage", type.element)
    if not (element.is_integer or element.is_float or element.is_complex):
        raise Error(f"a constant cannot have the type {type}")
    return element


def read_numbers(texts: Sequence[str], element: Type, *, warn: bool = True) -> Array:
    """A flat array of `element` from the text of each number; a complex number takes two.

    A float that is too large overflows, as in MLIR, with a warning.
    """
    if isinstance(element, ComplexType):
        return read_numbers(texts, element.part, warn=warn).view(element.dtype)
    dtype = element.dtype
    if element.is_integer:
        return np.array([_integer(text, element) for text in texts], "u8" if element.is_unsigned else "i8").astype(
            dtype
        )
    if flag := next((text for text in texts if text in ("true", "false")), None):
        raise Error(f"expected a value of type {element}, but found '{flag}'")
    with np.errstate(all="ignore"):
        array = (given := np.array([0.0 if "x" in text else float(text) for text in texts])).astype(dtype)
    limits = finfo(dtype)
    if warn and (large := abs(given) > float(limits.max) * (1 + float(limits.eps) / 4)).any():
        at = int(large.argmax())
        _log.warning("the constant %s does not fit in %s, and is read as %s", texts[at][:40], element, array[at])
    for i, text in enumerate(texts):
        if "x" in text:  # the float's bits
            if not 0 <= int(text, 16) < 1 << element.bits:
                raise Error(f"{text} does not fit in the {element.bits} bits of {element}")
            array.view(f"u{array.itemsize}")[i] = int(text, 16)
    return array


def _integer(text: str, type: Type) -> int:
    if text in ("true", "false") and type.is_bool:
        return int(text == "true")
    try:
        value = int(text, 16 if "x" in text else 10)
    except ValueError:
        raise Error(f"expected a value of type {type}, but found '{text[:40]}'") from None
    half = 1 << type.bits - 1
    is_signed = isinstance(type, IntegerType) and type.sign == "s"  # a signless type takes either reading of its bits
    if not (0 if type.is_unsigned else -half) <= value < (half if is_signed else 2 * half):
        raise Error(f"{text[:40]} does not fit in {type}")
    return value - 2 * half if value >= half and not type.is_unsigned else value


def read_list(text: str, type: Type) -> Constant:
    """A constant from a splat or from nested lists."""
    element = storage_type(type)
    skeleton, item = text.encode("ascii", "replace").translate(None, _NOT_PUNCTUATION), b"(,)" * element.is_complex
    if type.count == 0 and not text.translate(_WITHOUT_PUNCTUATION).strip():
        return Constant(np.zeros(type.sizes, type.dtype), type)
    if skeleton == item and text.strip():
        return Constant(_read_items(text, element).reshape(()), type)
    found = skeleton.count(b",") + bool(text.strip("[] \n"))
    if found != (wanted := type.count * (1 + element.is_complex)):
        raise Error(f"this constant has {plural(found, 'number')}, but {type} holds {wanted}")
    for size in reversed(type.sizes):
        item = b"[" + (item + b",") * (size - 1) + item + b"]"
    if skeleton != item:
        raise Error(f"the brackets of this constant do not have the shape of {type}")
    return Constant(_read_items(text, element).reshape(type.sizes), type)


def read_sparse(parts: Sequence[str], type: Type) -> Constant:
    """A constant that is zero but at some positions. `parts` is empty, or the text of those and of their values."""
    element = storage_type(type)
    if len(parts) not in (0, 2) or not type.rank or type.count > _LARGEST_SPARSE:
        raise Error(f"a sparse constant needs positions, values, and a shape of at most {_LARGEST_SPARSE} elements")
    array = np.zeros(type.sizes, type.dtype)
    if parts and parts[0].strip():
        positions, values = _read_items(parts[0], i64), _read_items(parts[1], element)
        positions = positions.repeat(type.rank) if positions.size == 1 else positions
        if positions.size % type.rank or values.size not in (1, positions.size // type.rank):
            raise Error(f"a sparse {type} needs {type.rank} indices for each value")
        positions = positions.reshape(-1, type.rank)
        if ((positions < 0) | (positions >= type.sizes)).any():
            raise Error(f"this sparse constant has a position outside {type}")
        array[tuple(positions.T)] = values
    return Constant(array, type)


def _read_items(text: str, element: Type) -> Array:
    """The numbers between the commas of `text`, read a piece at a time to keep memory low."""
    pieces, start = [], 0
    part = element.part if isinstance(element, ComplexType) else element
    while start <= len(text):
        end = comma if (comma := text.find(",", start + _CHUNK)) >= 0 else len(text)
        piece, start = text[start:end], end + 1
        valid = _ITEMS.match(piece).end()  # type: ignore[union-attr]
        if valid < len(piece) or piece[-1:] in ("", ","):
            raise Error(f"expected a number in this constant, but found '{piece[valid : valid + 20].strip()}'")
        pieces.append(read_numbers(piece.translate(_WITHOUT_PUNCTUATION).split(), part))
    return np.concatenate(pieces).view(element.dtype)


def read_hex(text: str, start: int, end: int) -> Array:
    """The bytes of `text[start:end]`, decoded a piece at a time to keep memory low."""
    data = np.empty((end - start) // 2, np.uint8)
    try:
        for at in range(start, end, _CHUNK):
            piece = binascii.a2b_hex(text[at : min(at + _CHUNK, end)])
            data[(at - start) // 2 :][: len(piece)] = np.frombuffer(piece, np.uint8)
    except ValueError:
        raise Error("expected an even number of hex digits") from None
    return data


def from_bytes(data: Array, type: Type) -> Constant:
    """A constant over MLIR's raw little-endian storage."""
    element = storage_type(type)
    width, count, dtype = (element.bits + 7) // 8, type.count, element.dtype
    if element.is_bool and data.size != count and data.size == (count + 7) // 8:
        data = np.unpackbits(data, count=count, bitorder="little")
    if data.size not in (width, width * count):
        raise Error(f"this constant has {plural(data.size, 'byte')}, but {type} holds {width * count}")
    if element.is_bool:
        data = data & 1
    elif element.is_integer and element.bits != 8 * dtype.itemsize:  # such as i4 and i48: extend the sign
        wide = np.pad(data.reshape(-1, width), [(0, 0), (0, 8 - width)]).view("u8" if element.is_unsigned else "i8")
        data = (wide << 64 - element.bits >> 64 - element.bits).astype(dtype)
    array = data.reshape(-1).view(dtype)
    return Constant(array.reshape(type.sizes if array.size == count else ()), type)


def number_text(value: Any, element: Type) -> str:
    """Text that reads back as the same bits."""
    if isinstance(element, ComplexType):
        return f"({number_text(value.real, element.part)},{number_text(value.imag, element.part)})"
    if element.is_integer:
        return ("true" if value else "false") if element.is_bool else str(int(value))
    number = float(value)
    if not math.isfinite(number):
        return f"0x{int(np.asarray(value).view(f'u{element.dtype.itemsize}')):0{element.bits // 4}X}"
    with np.errstate(all="ignore"):
        return next(t for d in (6, 8, 16) if float(element.dtype.type(float(t := f"{number:.{d}e}"))) == number)


def constant_text(constant: Constant) -> str:
    """The constant without its type."""
    element, array = storage_type(constant.type), constant.array
    if (splat := constant.splat) is not None:
        text = number_text(splat[()], element)
        return f"dense<{text}>" if isinstance(constant.type, TensorType) else text
    if array.size > _LONGEST_LIST and not element.is_bool:
        data = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8)[:, : (element.bits + 7) // 8]
        return f'dense<"0x{data.tobytes().hex().upper()}">'
    items = [number_text(value, element) for value in array.flat]
    for size in reversed(array.shape) if items else ():
        items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), size)]
    return f"dense<{''.join(items)}>"
