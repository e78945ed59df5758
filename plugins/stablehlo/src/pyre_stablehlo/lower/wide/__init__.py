"""Forms for a target that `is_wide`: a few nests over all elements, in an order that does not depend on timing.

They need static sizes, and count in i32. The plain lowerings take the rest.
"""

from __future__ import annotations

from pyre.ir import Region, Value
from pyre_stablehlo.ops.regions import combiners


def are_countable(*tensors: Value) -> bool:
    """Whether twice the number of any element is an i32."""
    return all(x.type.static and 0 < x.type.count < 1 << 30 for x in tensors)


def regroups(body: Region) -> bool:
    """Whether its elements may be combined as a tree. Of a product of floats, a part could overflow and meet a zero."""
    ops = combiners(body)
    return bool(ops) and all(op.result.type.is_integer or op.name != "stablehlo.multiply" for op in ops)
