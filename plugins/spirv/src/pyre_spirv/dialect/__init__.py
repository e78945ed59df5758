"""The spirv dialect, for compute shaders, and `spv`, which reads its older spellings."""

from pyre.ir import Dialect
from pyre_spirv.dialect import (
    arithmetic,
    canonicalize,
    composites,
    control_flow,
    cooperative,
    glsl,
    groups,
    memory,
    opencl,
    structure,
)
from pyre_spirv.dialect.base import spirv

_RENAMED = {
    "constant": "Constant",
    "globalVariable": "GlobalVariable",
    "specConstant": "SpecConstant",
    "specConstantComposite": "SpecConstantComposite",
    "undef": "Undef",
    "loop": "mlir.loop",
    "selection": "mlir.selection",
    "_merge": "mlir.merge",
    "_address_of": "mlir.addressof",
    "_reference_of": "mlir.referenceof",
    "AtomicFAddEXT": "EXT.AtomicFAdd",
    **{name.replace("GL.", "GLSL."): name for name in spirv.ops if name.startswith("GL.")},
}

spv = Dialect("spv")
spv.types = spirv.types
spv.ops = spirv.ops | {old: spirv.ops[new] for old, new in _RENAMED.items()}
