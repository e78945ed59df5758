"""Replacing one type by another throughout a module."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from pyre.ir import FunctionLike, FunctionType, Module, TupleType, Type


def retype(module: Module, convert: Callable[[Type], Type]) -> None:
    """Convert the types of all values and signatures, and those inside tuples."""

    @cache
    def converted(type: Type) -> Type:
        return TupleType(tuple(map(converted, type.members))) if isinstance(type, TupleType) else convert(type)

    for op in module.walk():
        arguments = [value for region in op.regions for block in region.blocks for value in block.arguments]
        for value in (*op.results, *arguments):
            value.type = converted(value.type)
        if isinstance(op, FunctionLike):
            signature = op.function_type
            op.function_type = FunctionType(*(tuple(map(converted, t)) for t in (signature.inputs, signature.results)))
