"""The pass `stablehlo-decompose`: rewrites compound ops as the plain ones that `stablehlo-to-linalg` knows."""

from __future__ import annotations

from pyre.ir import Module
from pyre.passes.dce import symbol_dce
from pyre_stablehlo.ops import is_plain


def decompose(module: Module) -> None:
    if not is_plain(module):
        from pyre_stablehlo.decompose.compound import decompose_all

        decompose_all(module)
    symbol_dce(module)  # of the functions that custom calls called back
