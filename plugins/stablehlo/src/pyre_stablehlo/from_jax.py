"""`jit`: JAX traces a function, and Pyre compiles and runs it. Nothing here imports JAX before it is called."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

import pyre

_KEPT = 64  # compiled versions of each function
_OLDEST_JAX = "0.8.1"  # .ci/run tests it


def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Iterable[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    inline: bool = False,
    keep_unused: bool = False,
    target: str = "host",
    **options: Any,
) -> Any:
    """Like `jax.jit`, though `inline` and `keep_unused` are ignored. Other keywords are the target's options."""
    donated: dict[str, Any] = {"donate_argnums": donate_argnums, "donate_argnames": donate_argnames}
    if function is None:
        return functools.partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames, target=target, **donated, **options
        )
    if not find_spec("jax"):
        raise pyre.Error("pyre_stablehlo.jit needs JAX: pip install jax")
    numbers, names = _static_arguments(function, _as_set(static_argnums), _as_set(static_argnames))
    jitted = _Jitted(function, numbers, names, donated, functools.partial(pyre.compile, target=target, **options))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return jitted(args, kwargs)

    return call


class _Jitted:
    """JAX decides when to trace again, and there is one program for each trace."""

    def __init__(
        self,
        function: Callable[..., Any],
        numbers: set[int],
        names: set[str],
        donated: dict[str, Any],
        compile: Callable[..., pyre.Executable],
    ) -> None:
        import jax

        if jax.__version_info__ < tuple(map(int, _OLDEST_JAX.split("."))):
            raise pyre.Error(
                f"pyre_stablehlo.jit needs JAX {_OLDEST_JAX} or later, not {jax.__version__}: pip install -U jax"
            )

        from pyre_stablehlo.jax_primitive import Program

        self._function, self._numbers, self._names = function, numbers, names
        self._donated, self._compile = donated, compile
        self._traceable = jax.jit(function, static_argnums=sorted(numbers), static_argnames=sorted(names), **donated)
        self._program = functools.lru_cache(_KEPT)(lambda jaxpr, offered: Program(jaxpr, compile, offered))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Jitted, (self._function, self._numbers, self._names, self._donated, self._compile)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        import jax

        if jax.config.jax_disable_jit:
            return self._function(*args, **kwargs)
        traced = self._traceable.trace(*args, **kwargs)
        positional = [a for i, a in enumerate(args) if self._numbers.isdisjoint((i, i - len(args)))]
        leaves = jax.tree.leaves((positional, {name: a for name, a in kwargs.items() if name not in self._names}))
        captures = len(leaves) < len(traced.jaxpr.in_avals)
        is_transformed = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
        if captures or (traced.jaxpr.effects and is_transformed):
            return self._traceable(*args, **kwargs)  # it needs a value or an axis of the transformation around it
        if traced.jaxpr.effects and any(isinstance(x, jax.Ref) for x in (*leaves, *traced.jaxpr.consts)):
            raise pyre.Error(
                "pyre_stablehlo.jit cannot use a jax.Ref from outside; pass its value, and return the new one"
            )
        donates = any(given is not None for given in self._donated.values()) and not is_transformed
        offered = tuple(traced.donate_argnums) if donates else ()  # a derivative would still need its arguments
        return traced.out_tree.unflatten(self._program(traced.jaxpr, offered)(*leaves))


def _as_set(given: Any) -> set[Any]:
    return {given} if isinstance(given, int | str) else {*(given or ())}


def _static_arguments(function: Callable[..., Any], numbers: set[int], names: set[str]) -> tuple[set[int], set[str]]:
    """An argument is static whether it is passed by its position or by its name."""
    for i, parameter in enumerate(inspect.signature(function).parameters.values() if numbers or names else ()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and (i in numbers or parameter.name in names):
            numbers.add(i)
            names.add(parameter.name)
    return numbers, names
