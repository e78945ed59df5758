"""Upper bounds for dynamic sizes, which a tensor type carries as its encoding."""

from __future__ import annotations

import re

from pyre.diagnostics import Error
from pyre.ir import Shape, TensorType, Type
from pyre_stablehlo.dialect import stablehlo

_BOUNDS = re.compile(r"#(?:stable|m)hlo\.(?:bounds<(.*)>|type_extensions<bounds\s*=\s*\[(.*)\]>)", re.DOTALL)
_BOUND = re.compile(r"\?|-1|\d{1,18}")


def bounds(type: Type) -> Shape:
    """The bound of each dimension, or None where it has none."""
    found = isinstance(type, TensorType) and type.encoding and _BOUNDS.fullmatch(type.encoding)
    if not found:
        return (None,) * type.rank
    texts = (found[1] or found[2] or "").replace(",", " ").split()
    if len(texts) != type.rank or not all(map(_BOUND.fullmatch, texts)):
        raise Error(f"expected a bound or '?' for each dimension of {type}")
    limits = tuple(int(text) if text.isdigit() else None for text in texts)
    if any(size is not None and limit is not None for size, limit in zip(type.shape, limits)):
        raise Error(f"only a dynamic dimension can have a bound, unlike in {type}")
    return limits


def largest(type: Type) -> Shape:
    """The shape, with each dynamic size at its bound if it has one."""
    if type.static:
        return type.shape
    return tuple(limit if size is None else size for size, limit in zip(type.shape, bounds(type)))


stablehlo.encodings |= {"bounds": bounds, "type_extensions": bounds}
