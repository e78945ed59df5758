"""The ops of StableHLO, a module for each family. Those that most programs consist of are here, the rest in `rare`."""

from pyre.ir import ComplexType, FloatType, IndexType, IntegerType, Module
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops import (  # importing a module adds its ops to the dialect
    canonicalize,
    conversions,
    convolution,
    dot,
    elementwise,
    reductions,
    shapes,
    size_rules,
    slicing,
)

_COMMON = set(stablehlo.loaded())


def is_plain(module: Module) -> bool:
    """Whether it has none of the rare ops, and only builtin numbers as elements. A pass then needs less code."""
    ops = module.walk()
    if any(kind.dialect is stablehlo and kind not in _COMMON for kind in {op.__class__ for op in ops}):
        return False
    types = {value.type for op in ops for value in op.results}
    types |= {value.type for op in ops for region in op.regions for block in region.blocks for value in block.arguments}
    types |= {type for f in module.functions for type in (*f.function_type.inputs, *f.function_type.results)}
    return all(isinstance(type.element, IntegerType | FloatType | ComplexType | IndexType) for type in types)
