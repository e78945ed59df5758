"""The stablehlo dialect, which the modules of `ops` fill."""

from pyre.ir import Dialect

stablehlo = Dialect("stablehlo", rare="pyre_stablehlo.ops.rare")
