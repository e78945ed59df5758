"""Element types, and their neutral elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pyre import Error
from pyre.ir import (
    Type,
    finfo,
    iinfo,
    type_of,
)
from pyre_stablehlo.ops.constraints import category
from pyre_std import numerics


def element_type(element: Any) -> Type:
    """The element type that is given as such, or as anything that numpy takes for a dtype."""
    type = element if isinstance(element, Type) else type_of(np.dtype(element))
    if category(type) is None:
        raise Error(f"needs elements of type {type} to be compiled, and StableHLO has none")
    return type


def neutral(name: str, element: Type) -> Any:
    """The element that changes no other under the op `name`."""
    if name not in ("maximum", "minimum"):
        return int(name in ("multiply", "and"))
    if element.is_integer:
        limits = (False, True) if element.is_bool else (iinfo(element.dtype).min, iinfo(element.dtype).max)
    elif np.isinf(numerics.native(numerics.convert(np.array(math.inf), element))):
        limits = -math.inf, math.inf
    else:
        limits = float(finfo(element.dtype).min), float(finfo(element.dtype).max)
    return limits[name == "minimum"]
