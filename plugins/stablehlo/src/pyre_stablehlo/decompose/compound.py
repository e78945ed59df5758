"""All decompositions, in their order."""

from __future__ import annotations

from pyre.ir import Module, Patterns
from pyre.passes import rewrite
from pyre_stablehlo.decompose import batch_norm, collectives, custom_calls, factorizations, fft, random
from pyre_stablehlo.decompose.quantized import legalize_quant
from pyre_stablehlo.decompose.unroll import unroll_short_loops

_PATTERNS = Patterns(*(part.patterns for part in (batch_norm, collectives, custom_calls, factorizations, fft, random)))


def decompose_all(module: Module) -> None:
    legalize_quant(module)
    unroll_short_loops(module)
    rewrite(module, _PATTERNS)
    collectives.remove_tokens(module)
