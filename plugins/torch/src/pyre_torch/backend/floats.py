"""With `dynamic=True`, PyTorch makes each float of a module a symbol. Where one cannot stay so, as a norm's `eps`
cannot, it finds that out last, and traces everything again. Fixing them first halves the time that tracing takes.
"""

from __future__ import annotations

import torch
from torch._dynamo.symbolic_convert import TensorifyState
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._sympy.symbol import SymT, symbol_is_type

_first_values: dict[str, float] = {}  # by a float's path from its module


def fix_floats(module: torch.fx.GraphModule) -> None:
    """Make a module's floats constants, except those that have been seen to change."""
    if torch._dynamo.config.assume_static_by_default:  # then only those are symbols
        return
    varying = set()
    for node in module.graph.find_nodes(op="placeholder"):
        given = node.meta.get("grapharg")
        number = getattr(node.meta.get("example_value"), "item_memo", None)
        if not (given and given.pass_arg_as_tensor and isinstance(number, torch.SymFloat)):
            continue
        source, value = given.source, number.node.hint
        is_setting = source.guard_source.is_unspecialized_nn_module()
        is_steady = number.node.expr.is_number or (is_setting and _first_values.setdefault(source.name, value) == value)
        if is_steady and all(user.target == "item" for user in node.users):
            for user in list(node.users):
                user.replace_all_uses_with(guard_scalar(number))
                module.graph.erase_node(user)
        else:
            varying.add(number.node._expr)
    module.recompile()
    for symbol in torch._guards.TracingContext.get().fake_mode.shape_env.backed_var_to_val:
        if symbol_is_type(symbol, SymT.FLOAT) and symbol not in varying:
            TensorifyState.specialize(str(symbol))
