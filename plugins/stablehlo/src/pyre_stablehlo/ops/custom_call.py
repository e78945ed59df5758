"""Calls of functions that StableHLO does not define."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyre.diagnostics import plural
from pyre.interpreter import Frame
from pyre.ir import (
    I32,
    I64,
    AnyAttr,
    Array,
    Attr,
    Bool,
    Builder,
    Constant,
    ConstantAttr,
    Dictionary,
    FunctionLike,
    FunctionType,
    I64Array,
    ListOf,
    Module,
    Operands,
    OptionalAttr,
    Record,
    String,
    Symbol,
    TupleType,
    Type,
    Value,
    compatible,
    i1,
    i32,
    leaves,
    refined,
    tensor,
)
from pyre.ir.sizes import fits
from pyre.passes import PassManager
from pyre.text import Draft, Parser, Printer
from pyre_stablehlo.dialect import stablehlo
from pyre_stablehlo.ops.attributes import Axes, I64List
from pyre_stablehlo.ops.base import HloOp, listed
from pyre_stablehlo.ops.constraints import IndexScalar, PaddingTensor, ShapeTensor, Tensor
from pyre_stablehlo.ops.lapack import Routine
from pyre_stablehlo.ops.windows import Window
from pyre_std.dialects.size import Require, known_sizes

SLOT = "stablehlo-custom-calls"
_TYPED_FFI = 4
_SMALL = 64  # elements of an integer operand that may be a size or a shape

# Hints on where data lives, which mean nothing on one device.
FORWARDING = frozenset(
    [
        "Sharding",
        "SPMDFullToShardShape",
        "SPMDShardToFullShape",
        "LayoutConstraint",
        "MoveToDevice",
        "MoveToHost",
        "annotate_device_placement",
        "xla.sdy.FuncResultSharding",
        "xla.sdy.Sharding",
    ]
)


@dataclass(frozen=True)
class Alias:
    output_tuple_indices: Axes
    operand_index: int
    operand_tuple_indices: Axes


_Alias = Record(
    "stablehlo.output_operand_alias",
    Alias,
    output_tuple_indices=I64List,
    operand_index=I64,
    operand_tuple_indices=I64List,
)


@stablehlo.op("custom_call")
class CustomCall(HloOp):
    """A call of `target`. Pyre knows those that JAX emits; a pass in the slot `stablehlo-custom-calls` adds others.

    The operands at `shape_operands` are no arguments: each gives the shape of a result.
    """

    inputs = Operands()
    target = Attr(String, "call_target_name")
    has_side_effect = Attr(Bool, default=False)
    backend_config = OptionalAttr(AnyAttr)
    api_version = Attr(I32, default=1)
    computations = Attr(ListOf(Symbol), "called_computations", default=())
    operand_layouts = OptionalAttr(ListOf(ConstantAttr))
    result_layouts = OptionalAttr(ListOf(ConstantAttr))
    aliases = Attr(ListOf(_Alias), "output_operand_aliases", default=())
    shape_operands = Attr(I64Array, "indices_of_shape_operands", default=())
    result_count = None

    @property
    def arguments(self) -> list[Value]:
        return self.passed(self.inputs)

    def passed(self, operands: Sequence[Any]) -> list[Any]:
        """Of one item for each operand, those of the arguments."""
        return [item for i, item in enumerate(operands) if i not in self.shape_operands]

    def option(self, key: str) -> Any:
        """An entry of the call's configuration, which is a number or a boolean."""
        for entries in (self.backend_config, self.attrs.get("mhlo.backend_config"), self.attrs.get("mhlo.attributes")):
            value = entries.get(key) if isinstance(entries, Dictionary) else None
            if isinstance(value, bool) or (isinstance(value, Constant) and not value.type.rank):
                return value if isinstance(value, bool) else value.item()
        raise self.error(f"needs the option '{key}' in the backend_config of @{self.target}")

    def letter(self, key: str, allowed: str) -> str:
        """An option that is the code of one of these letters."""
        if (code := self.option(key)) not in map(ord, allowed):
            raise self.error(f"needs the option '{key}' to be the code of one of {', '.join(allowed)}, not {code}")
        return chr(int(code))

    def computation(self) -> FunctionLike:
        """The one function that the target calls back."""
        self.check_count("called_computations", self.computations, 1)
        found = Module.lookup(self, self.computations[0])
        if not isinstance(found, FunctionLike) or len(found.body.blocks) != 1:
            raise self.error(f"calls @{self.computations[0]}, which is not a function of one block in this module")
        return found

    def verify(self) -> None:
        config = self.backend_config
        if not 0 <= self.api_version <= _TYPED_FFI:
            raise self.error(f"has the api_version {self.api_version}, not one from 0 to {_TYPED_FFI}")
        if config is not None and not isinstance(config, Dictionary if self.api_version == _TYPED_FFI else str):
            raise self.error(f"needs backend_config to be a dictionary with api_version {_TYPED_FFI}, or else a string")
        if self.shape_operands:
            self.check_axes("indices_of_shape_operands", self.shape_operands, len(self.inputs))
            self.check_count("indices_of_shape_operands", self.shape_operands, len(self.results))
        if (self.operand_layouts is None) != (self.result_layouts is None):
            raise self.error("needs both of operand_layouts and result_layouts, or neither")
        results = self.result_types
        output = results[0] if len(results) == 1 else TupleType(tuple(results))
        if self.operand_layouts is not None and self.result_layouts is not None:
            self._check_layouts("operand_layouts", self.operand_layouts, self.operand_types)
            self._check_layouts("result_layouts", self.result_layouts, getattr(output, "members", results))
        for alias in self.aliases:
            source = self._member(
                TupleType(tuple(self.operand_types)), (alias.operand_index, *alias.operand_tuple_indices)
            )
            if not compatible(source, aliased := self._member(output, alias.output_tuple_indices)):
                raise self.error(f"lets a result of {aliased} alias an operand of {source}")

    def _check_layouts(self, name: str, layouts: Sequence[Constant], types: Sequence[Type]) -> None:
        self.check_count(name, layouts, len(types))
        for layout, type in zip(layouts, types):
            if isinstance(type, TupleType):
                raise self.error(f"cannot give a layout to {type}")
            if (
                layout.type.shape != (type.rank,)
                or not layout.type.is_integer
                or set(layout.array) != {*range(type.rank)}
            ):
                raise self.error(f"needs an order of the {plural(type.rank, 'dimension')} of {type} in {name}")

    def _member(self, type: Type, path: Sequence[int]) -> Type:
        for position in path:
            if not isinstance(type, TupleType) or not 0 <= position < len(type.members):
                raise self.error(f"has an alias of member {position} of {type}, which has none")
            type = type.members[position]
        return type

    def infer(self, *operands: Type) -> list[Type] | None:
        types = self.result_types
        for i, position in enumerate(self.shape_operands):
            sizes = self.sizes(self.inputs[position])
            if not Tensor.accepts(types[i]) or (sizes is not None and len(sizes) != types[i].rank):
                raise self.error(f"has a shape of {operands[position]} for a result of {types[i]}")
            types[i] = types[i] if sizes is None else types[i].with_shape(sizes)
        routine = Routine.of(self.target)
        rule = routine.infer if routine else _forwarded if self.target in FORWARDING else _RULES.get(self.target)
        if rule is None:
            return types if self.shape_operands else None
        inferred = rule(self, *self.passed(operands))
        if not routine and self.packs(len(inferred)):
            inferred = [TupleType(tuple(inferred))]
        if len(inferred) != len(types):
            raise self.error(f"gets {plural(len(inferred), 'result')} from @{self.target}, not {len(types)}")
        return [refined(a, b) if compatible(a, b) else a for a, b in zip(inferred, types)]

    def packs(self, count: int) -> bool:
        """Whether the target's `count` results come as one tuple, which is how XLA writes them."""
        return count > 1 and len(self.results) == 1 and isinstance(self.result.type, TupleType)

    def sizes(self, value: Value) -> Axes | None:
        """The sizes in an operand of rank 0 or 1, once they are known."""
        if not (IndexScalar | ShapeTensor).accepts(value.type) or value.type.count > _SMALL:
            raise self.error(f"needs sizes for @{self.target}, not {value.type}", value)
        if (known := known_sizes(value)) is None:
            return None
        sizes = tuple(known.ravel().tolist())
        self.check_at_least(f"the sizes of @{self.target}", sizes, 0)
        return sizes

    def execute(self, frame: Frame, *operands: Array) -> Sequence[Array]:
        if self.target == "shape_assertion":
            _check_assertion(self, operands)
            return []
        if self.target in FORWARDING:
            return self.passed(operands)
        if routine := Routine.of(self.target):
            types = self.infer(*(type.with_shape(array.shape) for type, array in zip(self.operand_types, operands)))
            return routine.evaluate(self, types or [], *self.passed(operands))
        return frame.call(self._expanded(operands), operands)

    def _expanded(self, operands: Sequence[Array]) -> FunctionLike:
        """A function that does what the compiler would make of this call, for these shapes and sizes."""

        def body(build: Builder, *arguments: Value) -> Sequence[Value]:
            known = [
                build("stablehlo.constant", value=Constant(array, value.type))
                if value.type.is_integer and Tensor.accepts(value.type) and value.type.count <= _SMALL
                else value
                for value, array in zip(arguments, operands)
            ]
            return build.insert(CustomCall(known, self.result_types, dict(self.attrs), loc=self.loc)).results

        module = Module.empty()
        build = Builder(module.body.block, None, self.loc)
        types = [t.with_shape(np.shape(x)) if Tensor.accepts(t) else t for t, x in zip(self.operand_types, operands)]
        region, signature = build.region(types, body, "func.return"), FunctionType(tuple(types), ())
        function = build.op("func.func", sym_name=f"{self.target}.call", function_type=signature, body=region)
        assert isinstance(function, FunctionLike)
        function.retype()
        if self.computations:
            build.insert(self.computation().clone())
        PassManager(verify_each=False).run(module, f"@{SLOT},stablehlo-decompose")
        return function

    @classmethod
    def parse(cls, parser: Parser, draft: Draft) -> None:
        draft.fields["target"] = parser.symbol()
        draft.operands = parser.delimited("(", parser.operand, ")")
        parser.attr_dict(draft)
        parser.expect(":")
        parser.signature(draft)

    def print(self, printer: Printer) -> str:
        call = f"{printer.symbol(self.target)}({printer.values(self.inputs)})"
        return f" {call}{printer.attr_dict(self, 'call_target_name')} : {printer.signature(self)}"


def assertion_message(op: CustomCall, details: Sequence[Array | None]) -> str:
    """`{0}` in it is the operand after the condition."""
    shown = {f"{{{i}}}": "?" if detail is None else str(detail) for i, detail in enumerate(details)}
    message = re.sub(r"\{\d+\}", lambda found: shown.get(found[0], found[0]), str(op.attrs.get("error_message")))
    return f"@shape_assertion failed: {message}"


def _check_assertion(op: CustomCall, operands: Sequence[Array | None]) -> None:
    if operands[0] is not None and not operands[0]:
        raise op.error(assertion_message(op, operands[1:]))


@stablehlo.canonicalization(CustomCall)
def settle_assertion(op: CustomCall, build: Builder) -> list[Value] | None:
    """Refinement gets here before the mismatch that a failed assertion explains."""
    known = [known_sizes(value) for value in op.arguments] if op.target == "shape_assertion" else [None]
    if known[0] is None:
        return None
    if op.arguments[0].constant is None:
        shown = [0 if array is None or array.size != 1 else array.item() for array in known[1:]]
        build.op(Require, condition=known[0].item(), message=str(op.attrs.get("error_message")), shown=shown)
        return []
    _check_assertion(op, [value.constant for value in op.arguments])
    return []


# The shape rules of the targets that Pyre knows. Each checks the arguments too.


def _expect(op: CustomCall, holds: bool, wanted: str) -> None:
    if not holds:
        raise op.error(f"needs {wanted} for @{op.target}, but has {listed(value.type for value in op.arguments)}")


def _forwarded(op: CustomCall, *arguments: Type) -> list[Type]:
    return list(arguments)


def _assertion(op: CustomCall, *arguments: Type) -> list[Type]:
    _expect(op, arguments[:1] == (tensor((), i1),), "a condition")
    return []


def _function(op: CustomCall, *arguments: Type) -> list[Type]:
    _expect(op, len(arguments) == 1 and Tensor.accepts(arguments[0]) and arguments[0].is_float, "a tensor of floats")
    return list(arguments)


def _allocation(op: CustomCall, *arguments: Type) -> list[Type]:
    _expect(op, not arguments and all(map(Tensor.accepts, op.result_types)), "no arguments, and tensor results")
    return op.result_types


def _fewer(op: CustomCall, type: Type, axis: int, count: Axes | None) -> Type:
    """`type`, with only `count` elements along one dimension."""
    _expect(op, Tensor.accepts(type) and not type.is_complex and 0 <= axis < type.rank, "a dimension to choose along")
    size, kept = type.shape[axis], count[0] if count else None
    if kept is not None and not (fits(0, kept) and fits(kept, size)):
        raise op.error(f"cannot take {kept} elements from dimension {axis} of {type}")
    return type.with_shape(kept if i == axis else n for i, n in enumerate(type.shape))


def _top_k(op: CustomCall, *arguments: Type) -> list[Type]:
    dynamic = op.target.startswith("stablehlo.")
    _expect(op, len(arguments) == 1 + dynamic and Tensor.accepts(arguments[0]), "a tensor and k")
    count = op.sizes(op.arguments[1]) if dynamic else (int(op.option("k")),)
    values = _fewer(op, arguments[0], arguments[0].rank - 1, count)
    return [values, values.with_element(i32)]


def _xla_top_k(op: CustomCall, *arguments: Type) -> list[Type]:
    """Only the results tell k. A comparator takes two values, and perhaps their positions."""
    _expect(op, len(arguments) == 1 and Tensor.accepts(arguments[0]), "one tensor")
    first = next(iter(leaves(op.result_types)), None)
    if first is None or not Tensor.accepts(first) or not first.rank or first.shape[-1] is None:
        raise op.error(f"needs its results to tell how many elements @{op.target} takes, not {listed(op.result_types)}")
    values = _fewer(op, arguments[0], arguments[0].rank - 1, (first.shape[-1],))
    if op.computations:
        body, scalars = op.computation().body, [values.with_shape(())] * 2 + [tensor((), i32)] * 2
        op.check_region("comparator", body, scalars[: 2 if len(body.arguments) == 2 else 4], [tensor((), i1)])
    return [values, values.with_element(i32)]


def _approximate_top_k(op: CustomCall, *arguments: Type) -> list[Type]:
    dynamic = op.target.startswith("stablehlo.")
    whole = len(arguments) == 4 + dynamic and len(op.results) == 2
    _expect(op, whole and all(map(Tensor.accepts, [*arguments, *op.result_types])), "values, positions and two inits")
    shape, axis = op.common_shape(*arguments[:2]), int(op.option("reduction_dim"))
    op.check_axis("reduction_dim", axis, min(len(shape), op.result_types[0].rank))
    scalars = [type.with_shape(()) for type in arguments[:2] for _ in range(2)]
    op.check_region("comparator", op.computation().body, scalars, [tensor((), i1)])
    declared = op.result_types[0].shape[axis]  # more than k, where the candidates are not narrowed down
    count = op.sizes(op.arguments[4]) if dynamic else (int(op.option("top_k")),)
    return [_fewer(op, type, axis, count if declared is None else (declared,)) for type in arguments[:2]]


def _random_bits(op: CustomCall, *arguments: Type) -> list[Type]:
    tensors = all(map(Tensor.accepts, [*arguments, *op.result_types]))
    _expect(op, len(arguments) == len(op.results) == 2 and tensors, "a state and a shape")
    sizes, output = op.sizes(op.arguments[1]), op.result_types[1]
    return [arguments[0], output if sizes is None else output.with_shape(sizes)]


def window_of(op: CustomCall) -> tuple[Axes, Window] | None:
    """The sizes and the movement of a dynamic_reduce_window, once they are known."""
    *vectors, padding = op.arguments[-5:]
    sizes, strides, base_dilations, dilations = known = [op.sizes(vector) for vector in vectors]
    if (edges := known_sizes(padding)) is None or sizes is None or None in known:
        return None
    pairs = tuple((low, high) for low, high in edges.tolist())
    return sizes, Window.of(len(sizes), strides, pairs, base_dilations, dilations)


def _reduce_window(op: CustomCall, *arguments: Type) -> list[Type]:
    count = len(op.results)
    whole = count > 0 and len(arguments) == 2 * count + 5 and all(map(Tensor.accepts, arguments))
    _expect(op, whole and PaddingTensor.accepts(arguments[-1]), "inputs, inits and five tensors that give a window")
    shape = op.common_shape(*arguments[:count])
    _expect(op, all(type.shape[:1] == (len(shape),) for type in arguments[-5:]), "a window of the inputs' rank")
    _expect(
        op, arguments[count:-5] == tuple(type.with_shape(()) for type in arguments[:count]), "an init for each input"
    )
    elements = op.check_reducer("reducer", op.computation().body, arguments[:count])
    if (found := window_of(op)) is None:
        return [tensor([None] * len(shape), element) for element in elements]
    sizes, window = found
    op.check_at_least("its window's sizes", sizes, 1)
    window.check(op, len(shape))
    return [tensor(window.count(shape, sizes), element) for element in elements]


_RULES: dict[str, Callable[..., list[Type]]] = {
    "shape_assertion": _assertion,
    "AllocateBuffer": _allocation,
    "ApproxTopK": _approximate_top_k,
    "TopK": _xla_top_k,
    "cpu_digamma_ffi": _function,
    "cpu_lgamma_ffi": _function,
    "mhlo.erf": _function,
    "mhlo.tan": _function,
    "mhlo.topk": _top_k,
    "stablehlo.dynamic_approx_top_k": _approximate_top_k,
    "stablehlo.dynamic_reduce_window": _reduce_window,
    "stablehlo.dynamic_rng_bit_generator": _random_bits,
    "stablehlo.dynamic_top_k": _top_k,
}
