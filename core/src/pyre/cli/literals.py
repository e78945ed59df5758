"""Arrays as they are typed and printed on the command line: `2x2xf32=1 2 3 4`."""

from __future__ import annotations

import math
import re

import numpy as np

from pyre.diagnostics import Error, Source, plural
from pyre.ir import Array, ComplexType, Type
from pyre.ir.spelling.elements import read_numbers
from pyre.runtime.arrays import describe, fitted
from pyre.text import AttributeParser

_SHOWN = 64  # elements of a result that are printed
_WORD = re.compile(r"[^][(),\s]+")


def read_literal(text: str) -> Array | Type:
    """For `2x2xf32=random`, the type of the numbers to draw."""
    head, equals, body = text.partition("=")
    try:
        if not equals:
            raise Error("it must be an .npy or .npz file, a literal such as '2x2xf32=1 2 3 4', or 'random'")
        parser = AttributeParser(Source(f"tensor<{head}\n>"))
        type, words = parser.type(), _WORD.findall(body.lower())
        if not parser.at_end or type.dtype.kind == "O":
            raise Error(f"'{head}' is not a shape and a numeric type")
        if words == ["random"] and type.static:
            return type
        parts = 2 if type.is_complex else 1
        if len(words) not in (counts := sorted({parts, parts * type.count})):
            raise Error(f"it has {plural(len(words), 'number')}, and needs {' or '.join(map(str, counts))}")
        splat = len(words) != parts * type.count
        if words and not _has_shape(body, () if splat else type.sizes, parts):
            raise Error(f"its brackets do not have the shape of {head.strip()}")
        # A splat stays one element until its shape is known to be the one that is wanted.
        return np.broadcast_to(_numbers(words, type.element).reshape(() if splat else type.sizes), type.sizes)
    except Error as error:
        raise Error(f"cannot read the value '{text}': {error.message}") from None


def _has_shape(body: str, sizes: tuple[int, ...], parts: int) -> bool:
    """Whether it has no brackets, or those of this shape. The outermost pair may be left out."""
    skeleton = re.sub(r"[,\s]", "", _WORD.sub("n", body)).translate(str.maketrans("()", "[]"))
    for item in ["n"] if parts == 1 else ["nn", "[nn]"]:
        nested = item
        for size in reversed(sizes):
            nested = f"[{nested * size}]"
        if skeleton in (item * math.prod(sizes), nested) or f"[{skeleton}]" == nested:
            return True
    return False


def _numbers(words: list[str], element: Type) -> Array:
    """As in a program's constant, except that a decimal is always a value: only hex gives bits."""
    if isinstance(element, ComplexType):
        return _numbers(words, element.part).view(element.dtype)
    decimals = [word for word in words if "x" not in word and word not in ("true", "false")]
    try:
        array = read_numbers(words, element, warn=False)
    except ValueError as error:
        raise Error(f"it holds something that is not a number: {str(error).rpartition(': ')[2]}") from None
    if huge := next((word for word in decimals if math.isinf(float(word)) and "inf" not in word), None):
        raise Error(f"{huge} does not fit in {element}")
    fitted(np.array([*map(int, decimals)], object) if element.is_integer else np.array(decimals, float), element)
    return array


def show(array: Array) -> str:
    """A literal, cut short if the array is large."""
    flat = np.asarray(array).reshape(-1)
    words = [f"({v.real!s},{v.imag!s})" if flat.dtype.kind == "c" else str(v).lower() for v in flat[:_SHOWN]]
    return f"{describe(np.asarray(array))}={' '.join(words)}{' ...' if flat.size > _SHOWN else ''}"
