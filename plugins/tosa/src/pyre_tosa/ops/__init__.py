"""The ops of TOSA 1.0, by the chapters of its specification. Importing this package completes the dialect."""

from importlib import import_module

from pyre_tosa.dialect import tosa
from pyre_tosa.upgrade import RENAMED

__all__ = ["tosa"]

for (
    _chapter
) in "control_flow conversion data elementwise image layout linear reduction shape variables windows".split():
    import_module(f"{__name__}.{_chapter}")
import_module("pyre_tosa.canonicalize")
tosa.ops.update({old: tosa.ops[new] for old, new in RENAMED.items()})
