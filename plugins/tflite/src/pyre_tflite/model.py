"""A model as plain data, in which every index is in range."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import Array, IntegerType, Type, iinfo

UINT8 = IntegerType(8, "u")


@dataclass(frozen=True)
class Quantization:
    """An integer q stands for `(q - zero point) * scale`. With several scales, each is for a place along `axis`."""

    scales: Array
    zero_points: Array
    axis: int = 0
    offset: int = 0  # 128 for uint8, which is held as int8 with a zero point that is lower by so much


class Numbers:
    """The elements of a tensor, and what they stand for."""

    quantization: Quantization | None

    @property
    def element(self) -> Type:
        raise NotImplementedError

    @property
    def limits(self) -> tuple[int, int]:
        if not self.element.is_integer or self.element.is_bool:
            raise Error(f"it needs integers here, not {self.element}")
        info = iinfo(self.element.dtype)
        return int(info.min), int(info.max)

    @property
    def parameters(self) -> Quantization:
        if self.quantization is None:
            raise Error(f"it needs a scale and a zero point for its tensor of {self.element}")
        return self.quantization

    @property
    def scale(self) -> np.float64:
        if len(scales := self.parameters.scales) != 1:
            raise Error(f"it needs one scale for a whole tensor, not {len(scales)}")
        return scales[0]

    @property
    def zero_point(self) -> int:
        return int(self.quantization.zero_points[0]) if self.quantization else 0

    @property
    def offset(self) -> int:
        return self.quantization.offset if self.quantization else 0


@dataclass(frozen=True, eq=False)
class Declaration(Numbers):
    """What a file says of a tensor. One without a `type` is the handle of a variable."""

    name: str
    type: Type | None
    shape: tuple[int, ...]
    dynamic: tuple[int, ...]  # the axes whose sizes are only examples
    quantization: Quantization | None
    data: Array | None
    is_variable: bool

    @property
    def element(self) -> Type:
        if self.type is None:
            raise Error(f"'{self.name}' is the handle of a variable, and not a tensor")
        return self.type


@dataclass(frozen=True)
class Operator:
    """An input that is left out is None. A custom operator has the options `name` and `data`."""

    kind: str
    inputs: Sequence[Declaration | None]
    outputs: Sequence[Declaration]
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: Sequence[Declaration]
    outputs: Sequence[Declaration]
    operators: Sequence[Operator]


@dataclass(frozen=True)
class Signature:
    """A public function, and its own names for the inputs and the outputs of its subgraph."""

    subgraph: Subgraph
    inputs: Mapping[Declaration, str]
    outputs: Mapping[Declaration, str]


@dataclass(frozen=True)
class Model:
    source: str
    subgraphs: Sequence[Subgraph]
    signatures: Mapping[str, Signature]
