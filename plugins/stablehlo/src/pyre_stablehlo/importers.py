"""Reads JAX's `Exported` and `Lowered` objects. Their `main` takes the leaves of the function's own arguments."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

import pyre
from pyre.diagnostics import Source
from pyre.ir import Builder, Constant, Dictionary, FunctionLike, Module, Type, Value, tensor, type_of
from pyre.text import input_names, set_names


def from_exported(exported: Any) -> Module:
    platforms = list(exported.platforms)
    index = [platforms.index("cpu") if "cpu" in platforms else 0] if platforms[1:] else []
    return _read(exported.mlir_module(), "Exported", index, exported.in_avals, exported.module_kept_var_idx)


def from_lowered(lowered: Any) -> Module:
    """JAX has no public way to ask which arguments it has dropped, and which closed-over arrays it has added."""
    lowering = lowered._lowering
    closed, facts = getattr(lowering, "const_args", ()), lowering.compile_args
    kept = [i - len(closed) for i in facts["kept_var_idx"]]
    fixed = [np.asarray(_data(value)) for i, value in enumerate(closed) if i in facts["kept_var_idx"]]
    arguments = facts["all_args_info"].in_avals[len(closed) :]
    return _read(lowered.as_text(debug_info=True), "Lowered", fixed, arguments, kept)


def _data(value: Any, *, abstract: bool = False) -> Any:
    """A random key is passed as its words."""
    import jax  # the plugin does not depend on it

    if not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return value
    return jax.eval_shape(jax.random.key_data, value) if abstract else jax.random.key_data(value)


def _type(aval: Any) -> Type:
    data = _data(aval, abstract=True)
    return tensor([n if isinstance(n, int) else None for n in data.shape], type_of(np.dtype(data.dtype)))


def _read(text: str, kind: str, fixed: Sequence[Any], arguments: Sequence[Any], kept: Collection[int]) -> Module:
    """The text's `main` takes values that are `fixed`, and then those of the `arguments` that JAX has `kept`."""
    module = pyre.parse(Source(text, f"<{kind} as MLIR>"))
    main = module.symbol("main")
    named = module.symbol("_wrapped_jax_export_main") or main  # it takes the symbolic sizes first
    assert isinstance(main, FunctionLike) and isinstance(named, FunctionLike)
    block, names = main.body.block, input_names(named)
    shift = len(named.body.arguments) - len(block.arguments)
    taken = iter(range(len(fixed), len(block.arguments)))
    places = [next(taken, None) if i in kept else None for i in range(len(arguments))]
    if len(fixed) + sum(i in kept for i in range(len(arguments))) != len(block.arguments):
        raise main.error("takes tokens for effects, such as printing; export the function without those")
    for argument, value in zip(block.arguments, fixed):
        build = Builder(block, block.first, main.loc)
        argument.replace_uses(build("stablehlo.constant", value=Constant(value, argument.type)))
    attrs = main.attrs.get("arg_attrs") or [Dictionary()] * len(block.arguments)
    main.attrs["arg_attrs"] = tuple(Dictionary() if at is None else attrs[at] for at in places)
    block.set_arguments(
        [Value(_type(x), block) if at is None else block.arguments[at] for x, at in zip(arguments, places)]
    )
    main.retype()
    set_names(main, [None if at is None else names[at + shift] for at in places], moved=True)
    return module
