"""Routines: Python functions of `Scalar`s that become private functions of the module where they are first called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, cast

from pyre.ir import Builder, FunctionLike, FunctionType, Module, Op, Type, op_class
from pyre_codegen.expand.toolkit import region_of
from pyre_std.dialects import scf
from pyre_std.scalar import Scalar


class Caller(Builder):
    """Builds code that may call routines."""

    __slots__ = ("module",)

    def __init__(self, build: Builder, module: Module) -> None:
        super().__init__(build.block, build.anchor, build.loc)
        self.created, self.module = build.created, module


def caller(op: Op, build: Builder) -> Caller:
    """`build`, with its routines in the module nearest to `op`."""
    while not isinstance(op, Module):
        assert op.parent
        op = op.parent
    return Caller(build, op)


def routine(body: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function to be called and not inlined. Its keyword arguments are known while compiling."""

    @wraps(body)
    def call(*arguments: Scalar, **fixed: object) -> Any:
        build, types = arguments[0].build, [x.type for x in arguments]
        assert isinstance(build, Caller)
        words = [*body.__module__.split(".")[-2:], body.__name__.lstrip("_"), *types, *fixed.values()]
        name = ".".join(map(str, words)).replace("-", "minus")
        function = define(build.module, name, types, lambda *parameters: body(*parameters, **fixed))
        results = function.function_type.results
        return _results(build, build.op("func.call", [x.value for x in arguments], callee=name, types=results))

    return call


def define(module: Module, name: str, types: Sequence[Type], body: Callable[..., Any]) -> FunctionLike:
    """The private function `name`, which is added if the module lacks it."""
    found = module.symbol(name)
    if isinstance(found, FunctionLike) and found.visibility == "private":
        return found
    if found:
        raise found.error(f"@{name} has the name of a routine that this target needs")
    build = Caller(Builder(module.body.block), module)
    region = region_of(build, types, body, op_class("func.return"))
    signature = FunctionType(tuple(types), tuple(value.type for value in region.yielded))
    function = build.op("func.func", sym_name=name, function_type=signature, visibility="private", body=region)
    return cast(FunctionLike, function)


def when(condition: Scalar, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`. Each gives a Scalar, or several."""
    build = condition.build
    first, second = (region_of(build, (), side, scf.Yield) for side in (then, otherwise))
    types = [value.type for value in first.yielded]
    return _results(build, build.op(scf.If, condition.value, then=first, otherwise=second, types=types))


def loop(condition: Callable[..., Scalar], step: Callable[..., Any], *state: Scalar) -> Any:
    """`while condition(*state): state = step(*state)`"""
    build, types = state[0].build, [x.type for x in state]
    before = region_of(build, types, lambda *now: [condition(*now), *now], scf.Condition)
    after = region_of(build, types, step, scf.Yield)
    return _results(build, build.op(scf.While, [x.value for x in state], before=before, after=after))


def _results(build: Builder, op: Op) -> Any:
    results = [Scalar(build, value) for value in op.results]
    return results[0] if len(results) == 1 else results
