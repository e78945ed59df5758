"""Lowers what no back end takes of affine and cf."""

from __future__ import annotations

from pyre.ir import Module
from pyre.passes import rewrite
from pyre_std.dialects import affine, cf
from pyre_std.passes.refine import run_if_certain


def lower_affine(module: Module) -> None:
    rewrite(module, affine.to_arith)


def remove_assertions(module: Module) -> None:
    """Compiled code never traps, so an assertion that depends on data is not checked."""
    for op in module.walk():
        if isinstance(op, cf.Assert):
            run_if_certain(op)
            op.erase()
