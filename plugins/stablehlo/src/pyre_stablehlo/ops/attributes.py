"""The kinds of attribute that several families of ops share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import I64, Attribute, Choice, Constant, Kind, ListOf, SizeAttr, i64, tensor
from pyre.ir.sizes import is_symbolic

Axes = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]
_MOST_PAIRS = 1 << 16  # a splat may claim any size


class _Pairs(Kind[Pairs]):
    """`dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>`, or `[[0, 1], [2, 3]]` in a syntax."""

    description = "a tensor of i64 with two columns"
    _lists = ListOf(ListOf(SizeAttr))

    def decode(self, attribute: Attribute) -> Pairs:
        if isinstance(attribute, tuple) and is_symbolic(*sum(pairs := self._lists.decode(attribute), ())):
            return self.coerce(pairs)
        if not isinstance(attribute, Constant) or attribute.type.element is not i64:
            raise self.mismatch()
        if attribute.type.shape[1:] != (2,) or attribute.type.count > _MOST_PAIRS:
            raise Error(f"expected {self.description}, not {attribute.type}")
        return self.coerce(attribute.array)

    def encode(self, value: Pairs) -> Attribute:
        if is_symbolic(*sum(value, ())):
            return self._lists.encode(value)
        return Constant(np.reshape(value, (len(value), 2)), tensor((len(value), 2), i64))

    def coerce(self, value: Iterable[Any]) -> Pairs:
        pairs = [tuple(map(SizeAttr.coerce, pair)) for pair in value]
        if any(len(pair) != 2 for pair in pairs):
            raise Error(f"expected pairs of integers, not {[list(pair) for pair in pairs]}")
        return tuple((first, second) for first, second in pairs)

    def parse(self, parser: Any) -> Pairs:
        return self.coerce(self._lists.parse(parser))

    def print(self, printer: Any, value: Pairs) -> str:
        return self._lists.print(printer, value)


I64Pairs = _Pairs()
I64List = ListOf(I64)  # `[0, 1]`, as the fields of dimension numbers are written
Precisions = ListOf(Choice("stablehlo precision", "DEFAULT HIGH HIGHEST"))
