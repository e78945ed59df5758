"""Gives a kernel its simplest domain: no divisions that a split removes, and no two dimensions that act as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyre.ir import Affine, Variable
from pyre.ir.sizes import quotient, typical
from pyre_codegen.kernel import Map
from pyre_codegen.kernel.indexing import compounds, dims, stride, substitute


@dataclass
class Domain:
    """Index expressions over `extents`, of which the first `parallel` are a map's and the rest its reduction's."""

    expressions: list[Affine]
    extents: list[int]
    parallel: int

    @staticmethod
    def of(op: Map) -> Domain:
        return Domain([access.offset for access in op.accesses], list(op.all_extents), len(op.extents))

    def give_to(self, op: Map) -> None:
        for access, expression in zip(op.accesses, self.expressions):
            access.offset = expression
        op.extents = tuple(self.extents[: self.parallel])
        if reduction := op.reduction:
            reduction.extents = tuple(self.extents[self.parallel :])

    def replace(self, first: int, old: Sequence[Affine], new: Sequence[int]) -> None:
        """Put dimensions with the extents `new` in place of those from `first` on, whose values are `old`."""
        after = len(self.extents) - first - len(old)
        values = [*dims(first), *old, *dims(after, first + len(new))]
        self.extents[first : first + len(old)] = new
        self.expressions = [substitute(expression, values, self.extents) for expression in self.expressions]
        if first < self.parallel:
            self.parallel += len(new) - len(old)

    def split(self) -> None:
        while found := self._splittable():
            dim, size = found
            self.replace(dim, [Affine.dim(dim) * size + Affine.dim(dim + 1)], [self.extents[dim] // size, size])

    def _splittable(self) -> tuple[int, int] | None:
        for expression in self.expressions:
            for compound in compounds(expression):
                for atom, factor in compound.lhs.terms.items():
                    if (
                        isinstance(atom, Variable)
                        and atom.kind == "d"
                        and (size := quotient(compound.rhs.constant, factor))
                    ):
                        size, extent = -size if typical(size) < 0 else size, self.extents[atom.position]
                        if size not in (1, extent) and quotient(extent, size):
                            return atom.position, size
        return None

    def drop_units(self) -> None:
        for dim in reversed(range(len(self.extents))):
            if self.extents[dim] == 1:
                self.replace(dim, [Affine()], [])

    def merge(self) -> None:
        for dim in reversed(range(len(self.extents) - 1)):
            outer, inner = self.extents[dim : dim + 2]
            pairs = ((stride(expression, dim), stride(expression, dim + 1)) for expression in self.expressions)
            if dim + 1 != self.parallel and all(b is not None and a == b * inner for a, b in pairs):
                self.replace(dim, [Affine(), Affine.dim(dim)], [outer * inner])


def becomes_linear(expressions: Sequence[Affine], extents: Sequence[int]) -> bool:
    """Whether splitting dimensions removes all divisions."""
    domain = Domain(list(expressions), list(extents), len(extents))
    domain.split()
    return all(expression.linear for expression in domain.expressions)


def simplify_domain(op: Map) -> None:
    domain = Domain.of(op)
    domain.drop_units()
    domain.split()
    domain.merge()
    domain.give_to(op)
