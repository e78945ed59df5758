"""Has Dynamo trace a frame for Pyre as seldom as can be, since a trace takes longer than Pyre's own compiling.

With `dynamic=True` it would trace again when a batch is 1 and no longer is, when a square image no longer is square,
and on finding that a norm's `eps` cannot be a symbol. It has no hook for a back end that is found by name, so its
`compile_frame` is wrapped. Frames for other back ends pass through untouched.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import sympy
import torch
from torch._dynamo import config, convert_frame, output_graph, utils
from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch._dynamo.variables.builder import VariableBuilder
from torch._subclasses import fake_impls
from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from pyre.plugin import collector_paused

_OWN_MODULES = re.compile(r"_operator|torch(\._C.*|\.(nn\.)?functional|\._ops\.aten)?")

_compile_frame, _run_node, _wrap_float = convert_frame.compile_frame, utils.run_node, VariableBuilder.wrap_symfloat
_choose_convolution = torch._C._select_conv_backend


def tune_for(backend: Callable[..., Any]) -> None:
    def compile_frame(*arguments: Any, **named: Any) -> Any:
        chosen = innermost_backend(arguments[5]) if len(arguments) > 5 else None
        if getattr(chosen, "compiler_fn", chosen) is not backend or config.assume_static_by_default:
            return _compile_frame(*arguments, **named)
        with (
            collector_paused(),
            patch.object(output_graph, "ShapeEnv", _Shapes),
            patch.object(utils, "run_node", _run_for_any_batch),
            patch.object(VariableBuilder, "wrap_symfloat", _constant_until_it_changes),
            patch.object(torch._C, "_select_conv_backend", _choose_without_guards),
            patch.object(fake_impls, "_view_has_unbacked_input", lambda *_: True),  # that way needs fewer guards
        ):
            return _compile_frame(*arguments, **named)

    convert_frame.compile_frame = compile_frame


def _constant_until_it_changes(builder: VariableBuilder, value: float) -> Any:
    with config.patch(assume_static_by_default=True):
        return _wrap_float(builder, value)


def _choose_without_guards(x: Any, *arguments: Any, **named: Any) -> Any:
    """Eager picks a convolution's kernel by thresholds of sizes, which mean nothing to Pyre."""
    with x.fake_mode.shape_env.suppress_guards():
        return _choose_convolution(x, *arguments, **named)


class _Shapes(ShapeEnv):  # type: ignore[misc]
    """A tensor's sizes are different symbols, and in inference its first, the batch, may be 1.

    Python's questions about a batch become guards as ever. An operator asks whether it is 1 to pick strides or a
    shortcut, and names the answer that is right for any size. It gets that one, with no guard.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.is_exact = False  # operators get guarded answers too
        self._infers = not torch.is_grad_enabled()
        self._batches = set[Any]()
        self._owners = set[tuple[Any, int]]()  # each tensor with each of its sizes

    def create_symbol(
        self, val: Any, source: Any, dynamic_dim: Any = DimDynamic.DUCK, constraint_dim: Any = None, **named: Any
    ) -> Any:
        is_size = isinstance(source, TensorPropertySource) and source.prop is TensorProperty.SIZE
        if not is_size or dynamic_dim is not DimDynamic.DUCK or constraint_dim or type(val) is not int:
            return super().create_symbol(val, source, dynamic_dim, constraint_dim, **named)
        kind = DimDynamic.DYNAMIC if (source.base, val) in self._owners else dynamic_dim
        self._owners.add((source.base, val))
        is_batch = source.idx == 0 and val > 0 and self._infers
        known = len(self.var_to_range)
        symbol = super().create_symbol(val, source, kind, **named | {"do_not_specialize_zero_one": is_batch})
        if is_batch and len(self.var_to_range) > known:
            self.var_to_range[symbol] = ValueRanges(1, int_oo)
            self._batches.add(symbol)
        return symbol

    def evaluate_sym_node(self, sym_node: Any, size_oblivious: bool = False, fallback_value: bool | None = None) -> Any:
        question = sym_node.expr
        if fallback_value is not None and not self.is_exact and (batches := self._batches & question.free_symbols):
            ranges = {symbol: self.var_to_range[symbol] for symbol in question.free_symbols}
            ranges |= {symbol: ValueRanges(2, int_oo) for symbol in batches}
            if_many = self._maybe_evaluate_static(question, var_to_range=tuple(ranges.items()))
            is_about_one = if_many is not None and self._maybe_evaluate_static(question) is None
            if is_about_one and (isinstance(question, sympy.Eq | sympy.Ne) or bool(if_many) == fallback_value):
                return fallback_value
        return super().evaluate_sym_node(sym_node, size_oblivious, fallback_value)


def _run_for_any_batch(graph: Any, node: torch.fx.Node, *arguments: Any) -> Any:
    """`squeeze` means something else for a batch of 1, and a broadcast or a view may be possible only for that.

    Those get exact answers, and so does a function from outside PyTorch, which may hold a `squeeze`.
    """
    name = getattr(node.target, "__name__", str(node.target))
    module = getattr(node.target, "__module__", None) or "torch"
    if _OWN_MODULES.fullmatch(module) and not name.startswith("squeeze"):
        with suppress(RuntimeError):
            return _run_node(graph, node, *arguments)
    with patch.object(graph.shape_env, "is_exact", True):
        return _run_node(graph, node, *arguments)
