"""Finds the sums of products in a reduction, and the loads that their factors are made of."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pyre.interpreter import Frame, run_op
from pyre.ir import Affine, Array, Builder, Op, Value
from pyre.passes import structure
from pyre_codegen.kernel import Access, Index, Load, Map, Reduce
from pyre_codegen.kernel.weights import is_constant

_PRODUCTS = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}  # by the op that adds them


@dataclass(frozen=True)
class Contraction:
    """A total to which each step adds the product of its `factors`. A plain sum has one factor, and no `product`.

    Nothing but `add` uses the product. Once they are fused, the two are the same op.
    """

    total: Value
    add: Op
    product: Op | None
    factors: tuple[Factor, ...]

    @staticmethod
    def all(reduction: Reduce) -> list[Contraction]:
        kernel, found = reduction.parent, []
        assert isinstance(kernel, Map)
        for total, yielded in zip(reduction.body.arguments, reduction.body.yielded):
            if (add := yielded.made_by("math.fma")) and add.operands[2] is total:
                product: Op | None = add
            elif (add := yielded.made_by(*_PRODUCTS)) and total in add.operands:
                term = add.operands[add.operands[0] is total]
                product = term.made_by(_PRODUCTS[add.name]) if len(term.uses) == 1 else None
            else:
                continue
            values = product.operands[:2] if product else [term]
            found.append(Contraction(total, add, product, tuple(Factor(value, kernel) for value in values)))
        return found

    @staticmethod
    def of(op: Map) -> Contraction | None:
        """The sum of products that is its reduction's only total, if the order of the steps is free."""
        reduction = op.reduction
        found = Contraction.all(reduction) if reduction and reduction.combiners and len(reduction.inits) == 1 else []
        return found[0] if found and found[0].product else None


@dataclass(frozen=True)
class Factor:
    """An expression of loads, such as a narrow number that is widened, less its zero point, times its scale."""

    value: Value
    kernel: Map

    @cached_property
    def ops(self) -> list[Op]:
        """Those of the kernel that make it, in order."""
        wanted, found = {self.value}, []
        for op in reversed(self.kernel.walk()[1:]):
            if not wanted.isdisjoint(op.results):
                wanted.update(op.operands)
                found.append(op)
        return found[::-1]

    @property
    def loads(self) -> list[Load]:
        return [op for op in self.ops if isinstance(op, Load)]

    @property
    def accesses(self) -> list[Access]:
        return [op for op in self.ops if isinstance(op, Access)]

    @property
    def load(self) -> Load:
        """That of a simple one."""
        (load,) = self.loads
        return load

    @cached_property
    def is_simple(self) -> bool:
        """Whether it is a function of one element at a linear offset, so that a copy can hold its values."""
        used = {self.value, *(value for op in self.ops if not isinstance(op, Load) for value in op.operands)}
        closed = used <= {result for op in self.ops for result in op.results}
        if not closed or len(self.loads) != 1 or any(op.regions or isinstance(op, Index) for op in self.ops):
            return False
        return not self.load.symbols and self.load.offset.linear

    @cached_property
    def formula(self) -> Formula:
        """That of a simple one."""
        element, copies = Value(self.load.result.type), dict[Value, Value]()
        copies[self.load.result] = element
        ops = [op.clone(copies) for op in self.ops if op is not self.load]
        stand_ins: dict[object, Hashable] = {element: element.type}
        return Formula(tuple(structure(op, stand_ins) for op in ops), ops, element, copies[self.value])

    def at(self, build: Builder, offsets: Mapping[Access, Affine]) -> Value:
        """Its value where its accesses have other offsets."""
        known: dict[Value, Value] = {}
        for op in self.ops:
            copy = build.insert(op.clone(known))
            if isinstance(op, Access) and isinstance(copy, Access):
                copy.offset = offsets[op]
        return known[self.value]


@dataclass(frozen=True)
class Formula:
    """What a factor makes of each element, as a function on arrays. Those that compute the same are equal."""

    _structure: Hashable
    _ops: list[Op] = field(compare=False)
    _element: Value = field(compare=False)
    _result: Value = field(compare=False)

    def __call__(self, elements: Array) -> Array:
        frame, values = Frame(), {self._element: elements}
        with np.errstate(all="ignore"):
            for op in self._ops:
                values.update(zip(op.results, run_op(op, frame, [values[value] for value in op.operands])))
        return values[self._result]


def decoded_factor(op: Map) -> Factor | None:
    """The factor of its sum of products that is computed from constants alone, as a narrow weight is."""
    for factor in found.factors if (found := Contraction.of(op)) else ():
        own = {result for each in factor.ops for result in each.results}
        is_closed = all(value in own or is_constant(value) for each in factor.ops for value in each.operands)
        if 0 < len(factor.loads) < len(factor.ops) and is_closed and not any(each.regions for each in factor.ops):
            return factor
    return None


def moving_loads(reduction: Reduce) -> list[Load]:
    """Those that change from step to step or from point to point.

    They are what a tile's rows and columns share, in a sum of products, a distance or any other reduction of pairs.
    """
    return [op for op in reduction.walk() if isinstance(op, Load) and _moves(op)]


def _moves(load: Load) -> bool:
    computed = any(symbol.block and isinstance(symbol.block.parent, Map | Reduce) for symbol in load.symbols)
    return computed or any(variable.kind == "d" for variable in load.offset.variables())
