"""What collectives and tokens come to on one device."""

from __future__ import annotations

from pyre.ir import Builder, Module, Value, i1, tensor
from pyre_stablehlo import tensors
from pyre_stablehlo.ops.collectives import AsyncDone, AsyncStart, Collective, ProcessId
from pyre_stablehlo.ops.transfers import AfterAll, Transfer, token
from pyre_std.lowering import retype


def remove_tokens(module: Module) -> None:
    retype(module, lambda type: tensor((), i1) if type is token else type)


def exchange_alone(op: Collective, build: Builder) -> list[Value]:
    op.check_alone()
    kept = [x.astype(type.element) for x, type in zip(tensors.wrap(build, op.data), op.result_types)]
    return tensors.values(x if op.receives else tensors.full_like(x, 0) for x in kept)


def first_process(op: ProcessId, build: Builder) -> Value:
    return tensors.constant(build, 0, op.result.type.element).value


def empty_token(op: AfterAll, build: Builder) -> Value:
    return tensors.constant(build, False, i1).value


def refuse_transfer(op: Transfer, build: Builder) -> None:
    raise op.refusal()


def run_at_once(op: AsyncStart, build: Builder) -> list[Value]:
    waiters = list(op.result.uses)
    if not all(isinstance(user, AsyncDone) for user in waiters):
        raise op.error("can be compiled only if its future goes straight to stablehlo.async_done")
    results = build.inline(op.body, op.inputs)
    for waiter in waiters:
        waiter.replace(results)
    return []
