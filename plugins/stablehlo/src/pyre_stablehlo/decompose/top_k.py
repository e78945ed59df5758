"""The greatest elements of each row, as the start of a sort. Its lowering finds only those."""

from __future__ import annotations

from pyre.ir import Size
from pyre_stablehlo.tensors import Tensor
from pyre_stablehlo.tensors.ordering import sort_by


def top_k(x: Tensor, k: Size) -> list[Tensor]:
    """The k greatest elements along the last dimension and their positions, in a stable total order."""

    def is_greater(a: Tensor, b: Tensor) -> Tensor:
        return (
            a.emit("stablehlo.compare", a, b, direction="GT", compare_type="TOTALORDER") if x.type.is_float else a > b
        )

    return [each.box([0] * x.ndim, [*x.shape[:-1], k]) for each in sort_by(x, x.ndim - 1, is_greater)]
