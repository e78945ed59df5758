"""What the core and a target tell each other in the attributes of a module."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pyre.ir import FunctionLike, Module
from pyre.passes.shapes import BOUNDS
from pyre.runtime.donation import donated_state, donations
from pyre.runtime.hidden import SHARED, Hidden
from pyre.target import OBJECT, SCRATCH
from pyre.text.names import LABELS

__all__ = ["Hidden", "bounds_of", "donated_state", "donations", "has_scratch", "is_object", "is_variant", "labels_of"]


def is_object(module: Module) -> bool:
    """Whether it becomes an object, and so may call C."""
    return OBJECT in module.attrs


def is_variant(module: Module) -> bool:
    """Whether it is the code for one set of shapes, which shares its weights and its state with others."""
    return SHARED in module.attrs


def has_scratch(function: FunctionLike) -> bool:
    """Whether the last result of this function without a body is only memory for it to work in."""
    return SCRATCH in function.attrs


def bounds_of(module: Module) -> Mapping[str, Any]:
    """In `Target.emit`: for each public function, the input, the axis and the most of each bounded dimension."""
    return module.attrs.get(BOUNDS, {})


def labels_of(module: Module) -> Mapping[str, Any]:
    """In `Target.emit`: for each public function, a dict for each of its first inputs, and of its first results."""
    return module.attrs.get(LABELS, {})
