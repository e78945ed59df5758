"""What passes and back ends ask about kernels. Nothing here changes one."""

from pyre_codegen.analysis.accesses import DENSE_STRIDE, FEW_USES, WORTH_PACKING, Analysis, if_large, typical_bytes
from pyre_codegen.analysis.intervals import interval
from pyre_codegen.analysis.products import Contraction, Factor, Formula, decoded_factor, moving_loads
from pyre_codegen.analysis.sums import BLOCK, float_sums
from pyre_codegen.analysis.work import is_work, rough_instructions

__all__ = [
    "BLOCK",
    "Contraction",
    "Factor",
    "decoded_factor",
    "float_sums",
    "interval",
    "moving_loads",
    "rough_instructions",
]
