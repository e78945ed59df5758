"""Builds a module: a function for each signature, into which the subgraphs that it runs are inlined."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import pyre_tflite.ops  # noqa: F401  (it fills the table of rules)
from pyre import Error, InternalError
from pyre.ir import (
    Array,
    Block,
    Builder,
    Constant,
    Dictionary,
    FunctionType,
    Module,
    NamedLocation,
    Region,
    Type,
    f32,
    i8,
    i64,
    index,
    tensor,
)
from pyre.ir.sizes import Symbol, is_symbolic
from pyre.passes import rewrite
from pyre_tflite.model import UINT8, Declaration, Model, Signature, Subgraph
from pyre_tflite.rules import Handle, Node, Operand, apply_rule, tensors
from pyre_tflite.tensors import Emitter, Tensor

_DEEPEST, _MOST_OPERATORS = 16, 1 << 17  # of subgraphs in each other, and after inlining them


@dataclass
class Variable:
    symbol: str
    type: Type
    first: Array


@dataclass
class Variables:
    """The state, by the handle of a resource variable or by a tensor that is marked as one."""

    found: dict[Handle | Declaration, Variable] = field(default_factory=dict)

    def of(self, key: Handle | Declaration, type: Type, first: Any = 0) -> Variable:
        if not type.static:
            raise Error("a variable needs a shape that is known")
        variable = self.found.setdefault(key, Variable(f"state{len(self.found)}", type, np.asarray(first)))
        if (variable.type.element, variable.type.count) != (type.element, type.count):
            raise Error(f"it takes a variable of {variable.type} for {type}")
        return variable


@np.errstate(all="ignore")
def module_of(model: Model) -> Module:
    """The batch size is free if the file says so, and if all operators can do without knowing it."""
    if any(0 in x.dynamic for signature in _functions(model).values() for x in signature.subgraph.inputs):
        with suppress(Error):
            return _module(model, free_batch=True)
    return _module(model, free_batch=False)


def _functions(model: Model) -> dict[str, Signature]:
    """The first subgraph is `main`. Signatures go by their own names too if there is a choice."""
    first = model.subgraphs[0]
    main = next((each for each in model.signatures.values() if each.subgraph is first), Signature(first, {}, {}))
    return {"main": main} | ({} if list(model.signatures.values()) == [main] else dict(model.signatures))


def _module(model: Model, *, free_batch: bool) -> Module:
    module, variables = Module.empty(), Variables()
    build = Builder(module.body.block, None, NamedLocation(model.source, "main"))
    functions = [
        build.op("func.func", sym_name=name, **FunctionBuilder(model, variables, name).fields(signature, free_batch))
        for name, signature in _functions(model).items()
    ]
    for variable in variables.found.values():
        Builder.before(functions[0]).op(
            "tosa.variable",
            sym_name=variable.symbol,
            var_shape=Constant(variable.type.sizes, tensor([variable.type.rank], index)),
            element=variable.type.element,
            initial_value=Constant(variable.first, variable.type),
        )
    rewrite(module)
    return module


class FunctionBuilder:
    def __init__(self, model: Model, variables: Variables, name: str) -> None:
        self.model, self.variables = model, variables
        self.emitter = Emitter(Builder(Block(), None, NamedLocation(model.source, name)))
        self.is_initializing = False  # then a write gives a variable its first value
        self._depth = self._operators = 0

    def fields(self, signature: Signature, free_batch: bool) -> dict[str, Any]:
        """Those of the `func.func` for a signature."""
        subgraph, loc = signature.subgraph, self.emitter.build.loc
        with self._placed(loc):
            block = Block([_argument_type(x, free_batch) for x in subgraph.inputs])
            body, self.emitter.build = Region(block), Builder(block, None, loc)
            inputs = [Tensor(self.emitter, argument) for argument in block.arguments]
            inputs = [x.from_outside(own) for x, own in zip(inputs, subgraph.inputs)]
            outputs = tensors(self.run(subgraph, inputs))
            results = [x.to_outside() for x in outputs]
            self.emitter.build.op("func.return", results)
        shapes = (
            {} if x.type.static else {"pyre.shape": Constant(own.shape, tensor([x.type.rank], i64))}
            for x, own in zip(block.arguments, subgraph.inputs)
        )
        return {
            "function_type": FunctionType(tuple(x.type for x in block.arguments), tuple(x.type for x in results)),
            "arg_attrs": [Dictionary(_facts(x, signature.inputs) | shape) for x, shape in zip(subgraph.inputs, shapes)],
            "res_attrs": [Dictionary(_facts(x, signature.outputs)) for x in subgraph.outputs],
            "body": body,
        }

    def subgraph(self, position: int) -> Subgraph:
        if not 0 <= position < len(self.model.subgraphs):
            raise Error(f"it runs subgraph {position}, but the model has {len(self.model.subgraphs)}")
        return self.model.subgraphs[position]

    def run(self, subgraph: Subgraph, operands: Sequence[Operand]) -> list[Operand]:
        if self._depth == _DEEPEST or self._operators > _MOST_OPERATORS:
            raise Error("its subgraphs run themselves, or each other too often")
        if len(operands) != len(subgraph.inputs):
            raise Error(f"it passes {len(operands)} inputs to a subgraph that takes {len(subgraph.inputs)}")
        self._depth += 1
        self._operators += len(subgraph.operators) + 1
        values = {own: _as_declared(x, own) for own, x in zip(subgraph.inputs, operands)}
        for position, operator in enumerate(subgraph.operators):
            name = (operator.outputs and operator.outputs[0].name) or f"operator {position}"
            with self._placed(NamedLocation(self.model.source, name, operator.kind)):
                given = [None if x is None else self._value(x, values) for x in operator.inputs]
                results = apply_rule(Node(operator, self), given)
                if len(results) != len(operator.outputs):
                    raise Error(f"it has {len(operator.outputs)} outputs, but gives {len(results)}")
                values |= {own: _as_declared(x, own) for own, x in zip(operator.outputs, results)}
        self._depth -= 1
        return [self._value(x, values) for x in subgraph.outputs]

    def read(self, key: Handle | Declaration, like: Declaration) -> Tensor:
        first = like.zero_point if key is like and like.element is i8 else 0
        variable = self.variables.of(key, tensor(like.shape, like.element), first)
        if self.is_initializing:
            return self.emitter.constant(np.broadcast_to(variable.first, variable.type.sizes), like.element)
        value = self.emitter.build("tosa.variable_read", symbol=variable.symbol, type=variable.type)
        return Tensor(self.emitter, value, like.quantization)

    def write(self, key: Handle | Declaration | None, x: Tensor) -> None:
        if key is None or (isinstance(key, Declaration) and not key.is_variable):
            raise Error("it needs its state to be marked as a variable")
        variable = self.variables.of(key, x.value.type)
        x = x.reshape(*variable.type.sizes)
        if not self.is_initializing:
            self.emitter.build.op("tosa.variable_write", x.value, symbol=variable.symbol)
        elif x.known is None:
            raise Error("the first value of a variable must be a constant")
        else:
            variable.first = x.known

    def _value(self, own: Declaration, values: Mapping[Declaration, Operand]) -> Operand:
        if own in values:
            return values[own]
        if own.is_variable:
            return self.read(own, own)
        if own.data is None:
            raise Error(f"nothing gives '{own.name}' a value before it is used")
        with self._placed(NamedLocation(self.model.source, own.name)):
            return replace(self.emitter.constant(own.data, own.element), quantization=own.quantization)

    @contextmanager
    def _placed(self, loc: Any) -> Iterator[None]:
        """Give this place in the model to the ops that the block builds, and to the errors that it raises."""
        outer, self.emitter.build.loc = self.emitter.build.loc, loc
        try:
            yield
        except Error as error:
            if error.loc is None and not isinstance(error, InternalError):
                error.loc = loc
            raise
        finally:
            self.emitter.build.loc = outer


def _argument_type(own: Declaration, free_batch: bool) -> Type:
    shape = list(own.shape)
    if free_batch and 0 in own.dynamic:
        shape[0] = Symbol(f"batch{'' if shape[0] == 1 else shape[0]}", typical=shape[0]).size
    return tensor(shape, UINT8 if own.offset else own.element)


def _facts(own: Declaration, names: Mapping[Declaration, str]) -> dict[str, Any]:
    """The attributes that tell a caller of an argument or a result."""
    facts: dict[str, Any] = {"pyre.name": name} if (name := names.get(own) or own.name) else {}
    if own.name and own.name != name:
        facts["ml_program.identifier"] = own.name
    if own.quantization and len(own.quantization.scales) == 1:
        facts |= {"pyre.scale": Constant(own.scale, f32), "pyre.zero_point": Constant(own.zero_point + own.offset, i64)}
    return facts


def _as_declared(x: Operand, own: Declaration) -> Operand:
    """TFLite Micro goes by the shapes in the file. One of rank 0 may only have been left out."""
    if isinstance(x, tuple) and own.type is None:
        return x
    (x,) = tensors([x])
    pairs = enumerate(zip(x.shape, own.shape))
    fits = x.ndim == len(own.shape) and all(a == b or is_symbolic(a) or i in own.dynamic for i, (a, b) in pairs)
    if not fits and x.size == tensor(own.shape, own.element).count:
        x, fits = x.reshape(*own.shape), True
    if x.element is not own.element or not (fits or not own.shape):
        raise Error(f"'{own.name}' is declared as {tensor(own.shape, own.element)}, but gets {x.value.type}")
    return replace(x, quantization=own.quantization)
