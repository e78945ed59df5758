"""`jit`: JAX traces a function, and Pyre compiles and runs it. Nothing here imports JAX before it is called."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pyre

_KEPT = 64  # compiled versions of each function


@dataclass(frozen=True)
class _Static:
    """An argument that is part of the structure of a call. Its type counts, since 1 == 1.0."""

    value: Any
    type: type


@functools.cache
def _jax() -> Any:
    try:
        import jax
    except ImportError:
        raise pyre.Error("pyre_stablehlo.jit needs JAX: pip install jax") from None
    jax.tree_util.register_static(_Static)
    return jax


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: object = (),
    donate_argnames: object = (),
    target: str = "host",
    **options: Any,
) -> Any:
    """Like `jax.jit`, but results are numpy arrays. Other keywords are the target's options. Nothing is donated."""
    if function is None:
        return functools.partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames, target=target, **options
        )
    jax, (numbers, names) = _jax(), _static_arguments(function, static_argnums, static_argnames)

    @functools.lru_cache(_KEPT)
    def compiled(structure: Any, types: tuple[Any, ...], wide: bool) -> Callable[[list[Any]], Any]:
        return _compile(function, structure, types, target, options)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        positional = [_static(a) if i in numbers or i - len(args) in numbers else a for i, a in enumerate(args)]
        named = {name: _static(a) if name in names else a for name, a in kwargs.items()}
        leaves, structure = jax.tree.flatten((positional, named))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return function(*args, **kwargs)  # it becomes a part of what is being traced
        return compiled(structure, tuple(map(jax.typeof, leaves)), jax.config.jax_enable_x64)(leaves)

    return call


def _static(value: Any) -> _Static:
    try:
        hash(value)
    except TypeError:
        raise pyre.Error(f"a static argument must be hashable, and a {type(value).__name__} is not") from None
    return _Static(value, type(value))


def _static_arguments(
    function: Callable[..., Any], numbers: int | Iterable[int], names: str | Iterable[str]
) -> tuple[set[int], set[str]]:
    """An argument is static whether it is passed by its position or by its name."""
    numbers, names = (
        {numbers} if isinstance(numbers, int) else {*numbers},
        {names} if isinstance(names, str) else {*names},
    )
    for i, parameter in enumerate(inspect.signature(function).parameters.values() if numbers or names else ()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and (i in numbers or parameter.name in names):
            numbers.add(i)
            names.add(parameter.name)
    return numbers, names


def _compile(
    function: Callable[..., Any], structure: Any, types: tuple[Any, ...], target: str, options: dict[str, Any]
) -> Callable[[list[Any]], Any]:
    import numpy as np

    jax = _jax()

    @functools.wraps(function)
    def flat(*leaves: Any) -> Any:
        args, kwargs = structure.unflatten(leaves)
        return function(*map(_unwrapped, args), **{name: _unwrapped(a) for name, a in kwargs.items()})

    def is_key(type: Any) -> bool:
        return jax.dtypes.issubdtype(type.dtype, jax.dtypes.prng_key)

    def reader(type: Any) -> Callable[[Any], Any]:
        return jax.random.key_data if is_key(type) else functools.partial(np.asarray, dtype=type.dtype)

    def writer(type: Any) -> Callable[[Any], Any]:
        if is_key(type):
            return functools.partial(jax.random.wrap_key_data, dtype=type.dtype)
        return (lambda _: np.zeros(type.shape, type.dtype)) if type.dtype == jax.dtypes.float0 else np.asarray

    stand_ins = [jax.ShapeDtypeStruct(type.shape, type.dtype, weak_type=type.weak_type) for type in types]
    lowered = jax.jit(flat, keep_unused=True).trace(*stand_ins).lower(lowering_platforms=("cpu",))
    executable = pyre.compile(lowered.as_text(), target, **options)
    results, nesting = jax.tree.flatten(lowered.out_info)
    readers, writers = list(map(reader, types)), list(map(writer, results))

    def run(leaves: list[Any]) -> Any:
        arrays = executable.run("main", [read(leaf) for read, leaf in zip(readers, leaves)])
        return nesting.unflatten([write(array) for write, array in zip(writers, arrays, strict=True)])

    return run


def _unwrapped(argument: Any) -> Any:
    return argument.value if isinstance(argument, _Static) else argument
