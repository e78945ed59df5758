"""`lower-sizes`: turns symbolic sizes into what MLIR has for them, which is `?` in types, and values of type index."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce

from pyre import Error
from pyre.ir import (
    AffineMap,
    Builder,
    FunctionLike,
    FunctionType,
    Module,
    Op,
    Patterns,
    Size,
    TensorType,
    Type,
    Value,
    i1,
    index,
    sizes,
)
from pyre.ir.sizes import Atom, Symbol, Symbolic, is_symbolic
from pyre.ir.symbolic import axis_name, symbol_places, symbols_in
from pyre.passes import PassManager, name_sizes, rewrite
from pyre_std import structured
from pyre_std.dialects import affine, linalg, tensor
from pyre_std.dialects.mixed import DYNAMIC, Mixed, index_value, split
from pyre_std.dialects.size import Bind, Require, SizeValue
from pyre_std.dialects.tensor.elements import Sized
from pyre_std.dialects.tensor.reshapes import collapsed
from pyre_std.dialects.tensor.slices import Inserting, Slicing
from pyre_std.passes.refine import refine
from pyre_std.passes.retype import retype
from pyre_std.scalar import Scalar


@contextmanager
def named_sizes(module: Module) -> Iterator[bool]:
    """Around a lowering: it sees symbols for the arguments' dynamic sizes, and the result has `?` for them again.

    Yields whether there are any. In a compile there are none, since they have their names or their values already.
    """
    signatures = {function.sym_name: function.function_type for function in module.entry_points}
    if dynamic := any(type.ranked and not type.sized for each in signatures.values() for type in each.inputs):
        name_sizes(module)
        refine(module, binds=True)
    yield dynamic
    if dynamic:
        _lower(module, signatures)


def lower_sizes(module: Module) -> None:
    """What the types of the arguments say of their sizes is asserted."""
    for function in module.functions:
        for block in function.body.blocks[:1]:
            _require_argument_types(Builder(block, block.first, function.loc), function.function_type.inputs)
    _lower(module, {})


def _require_argument_types(build: Builder, types: Sequence[Type]) -> None:
    places = symbol_places(types)
    for i, type in enumerate(types):
        for axis, size in enumerate(type.shape if type.ranked else ()):
            if isinstance(size, Symbolic) and places.get(sizes.text(size)) != (i, axis):
                message = f"dimension {axis} of argument {i} must be {sizes.text(size)}"
                build.op(Require, condition=sizes.zero(Symbol(axis_name(i, axis)).size - size), message=message)


def _lower(module: Module, signatures: Mapping[str, FunctionType]) -> None:
    rewrite(module, _as_operands)
    places = {function: symbol_places(function.function_type.inputs) for function in module.functions}
    retype(module, _unnamed)
    for function in module.functions:
        if function.body.blocks:
            signature = signatures.get(function.sym_name, function.function_type)
            arguments = _restore_signature(function, signature)
            _Values(function, {name: (arguments[i], axis) for name, (i, axis) in places[function].items()}).replace()
    for op in module.walk():
        if symbols_in([op]):
            raise op.error("has a symbolic size in an attribute, and no form that takes it as a value")
        _match_types(op)
    PassManager(verify_each=False).run(module, "cse")
    rewrite(module)


def _unnamed(type: Type) -> Type:
    if isinstance(type, TensorType) and type.ranked and type.symbolic:
        return type.with_shape(None if is_symbolic(size) else size for size in type.shape)
    return type


def _ahead_of(op: Op) -> Builder:
    """Only stores may stand beside a store of `scf.forall`."""
    return Builder.before(op.parent if isinstance(op, tensor.ParallelInsertSlice) and op.parent else op)


# Sizes in attributes become `size.value` operands.

_as_operands = Patterns()


def _values(build: Builder, items: Sequence[Mixed]) -> list[Mixed]:
    return [index_value(build, item) if is_symbolic(item) else item for item in items]


@_as_operands(Sized)
def _sized(op: Sized, build: Builder) -> Op | None:
    shape = op.filled_shape(op.dynamic_sizes)
    if not is_symbolic(*shape):
        return None
    op.set_operands([*op.operands[: len(op.operands) - len(op.dynamic_sizes)], *split(_values(build, shape))[1]])
    op.result.type = _unnamed(op.result.type)
    return op


@_as_operands(Slicing)
def _slice(op: Slicing, build: Builder) -> Op | None:
    if not is_symbolic(*op.offsets, *op.sizes, *op.strides):
        return None
    box = [_values(_ahead_of(op), items) for items in (op.offsets, op.sizes, op.strides)]
    return op.create(build, op.tensors, box, types=op.result_types)


@_as_operands(tensor.Pad)
def _pad(op: tensor.Pad, build: Builder) -> Op | None:
    if not is_symbolic(*op.low, *op.high):
        return None
    (low, dynamic_low), (high, dynamic_high) = split(_values(build, op.low)), split(_values(build, op.high))
    fields = {"static_low": low, "static_high": high, "nofold": op.nofold, "body": op.body.take()}
    return build.op(tensor.Pad, op.source, dynamic_low, dynamic_high, type=op.result.type, **fields)


@_as_operands(tensor.ExpandShape)
def _expand(op: tensor.ExpandShape, build: Builder) -> Op | None:
    if not is_symbolic(*op.sizes):
        return None
    static, dynamic = split(_values(build, op.sizes))
    return build.op(tensor.ExpandShape, op.source, dynamic, groups=op.groups, static_sizes=static, type=op.result.type)


@_as_operands(linalg.Generic)
def _extract_inputs(op: linalg.Generic, build: Builder) -> Op | None:
    """The body reads for itself where a map has a symbolic size."""
    read = [i for i in range(len(op.inputs)) if any(result.symbolic for result in op.maps[i].results)]
    if not read:
        return None
    block, rank = op.body.block, len(op.iterators)
    inner = Builder(block, block.first, op.loc)
    position = [Scalar(inner, inner(linalg.Index, dim=dim)) for dim in range(rank)]
    for i in read:
        at = [affine.expand(inner, result, position) for result in op.maps[i].results]
        block.arguments[i].replace_uses(structured.extract(inner, op.inputs[i], at).value)
    kept = [each for i, each in enumerate(zip(op.operands, op.maps, block.arguments)) if i not in read]
    told = {result.variable.position for _, map, _ in kept for result in map.results if result.variable}
    if untold := [dim for dim in range(rank) if dim not in told]:
        extents = build(tensor.Empty, type=i1.with_shape(op.extents[dim] for dim in untold))
        kept.insert(0, (extents, AffineMap.select(rank, untold), Value(i1, block)))
    operands, maps, arguments = zip(*kept)
    block.set_arguments(arguments)
    fields = {"maps": maps, "iterators": op.iterators, "body": op.body.take(), "types": op.result_types}
    return build.op(linalg.Generic, operands[: -len(op.outputs)], op.outputs, **fields)


# The size dialect becomes arithmetic.

_FUNCTIONS: dict[str, Callable[[list[Scalar]], Scalar]] = {
    "floor": lambda x: x[0] // (x[1] if x[1].value.constant else x[1].maximum(1)),
    "max": lambda x: reduce(Scalar.maximum, x),
    "broadcast": lambda x: reduce(lambda a, b: a.compare("eq", 1).select(b, a), x),
    "natural": lambda x: x[0].compare("ge", 0),
    "zero": lambda x: x[0].compare("eq", 0),
}


class _Values:
    """Computes the sizes in one function. Each is computed where it is needed, and `cse` merges the copies."""

    def __init__(self, function: FunctionLike, dimensions: Mapping[str, tuple[Value, int]]) -> None:
        self._function, self._dimensions = function, dimensions
        self._bound: dict[str, Value] = {}

    def replace(self) -> None:
        for op in self._function.walk():
            try:
                self._replace(op)
            except Error as error:
                raise op.locate(error) from None

    def _replace(self, op: Op) -> None:
        if isinstance(op, SizeValue):
            holder: Op = op
            while isinstance(holder.parent, linalg.LoopNest) and self._bound.keys().isdisjoint(_names(op)):
                holder = holder.parent
            build, type = Builder.before(holder), op.result.type
            scalars = [self._scalar(build, size).convert(type.element).value for size in op.values]
            op.replace(scalars if type is type.element else [build(tensor.FromElements, scalars, type=type)])
        elif isinstance(op, Require):
            message = op.message
            for i, size in enumerate(op.shown):
                message = message.replace(f"{{{i}}}", sizes.text(size))
            structured.require(self._scalar(Builder.before(op), op.condition).convert(i1), message)
            op.erase()
        elif isinstance(op, Bind):
            value = Scalar(Builder.before(op), op.value)
            structured.require(value >= 0, "a size is negative")
            self._bound[op.symbol] = value.convert(index).value
            op.erase()

    def _scalar(self, build: Builder, size: Size) -> Scalar:
        """An index, or an i1 if it is one test."""
        if not isinstance(size, Symbolic):
            return Scalar.constant(build, size, index)
        if atom := sizes.as_atom(size):
            return self._atom(build, atom)
        terms = []
        for monomial, factor in size.terms.items():
            factors = [self._atom(build, atom).convert(index) for atom in monomial]
            scale = [Scalar.constant(build, factor, index)] if factor != 1 or not factors else []
            terms.append(reduce(operator.mul, factors + scale))
        return reduce(Scalar.__add__, terms)

    def _atom(self, build: Builder, atom: Atom) -> Scalar:
        if not isinstance(atom, Symbol):
            return _FUNCTIONS[atom.kind]([self._scalar(build, size).convert(index) for size in atom.operands])
        if atom.name in self._bound:
            return Scalar(build, self._bound[atom.name])
        if atom.name not in self._dimensions:
            raise Error(f"uses the size {atom}, to which nothing gives a value")
        source, axis = self._dimensions[atom.name]
        return Scalar(build, build(tensor.Dim, source, index_value(build, axis)))


def _names(op: SizeValue) -> set[str]:
    return {symbol.name for symbol in sizes.symbols(*op.values)}


# MLIR wants the very same type in places where Pyre takes any that may fit.


def _cast(build: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else build(tensor.Cast, value, type=type)


def _cast_operands(op: Op, start: int, types: Sequence[Type]) -> None:
    build, operands = _ahead_of(op), list(op.operands)
    operands[start : start + len(types)] = [_cast(build, value, type) for value, type in zip(operands[start:], types)]
    op.set_operands(operands)


def _declare(value: Value, type: Type, build: Builder) -> None:
    """Change its type, and give its users a cast to the old one."""
    if value.type is not type:
        known, value.type = value.type, type
        cast = build.op(tensor.Cast, value, type=known)
        value.replace_uses(cast.result)
        cast.set_operands([value])


def _restore_signature(function: FunctionLike, signature: FunctionType) -> Sequence[Value]:
    """Only its shapes, since a lowering may change the elements. The casts follow the checks, which say more."""
    pairs = (signature.inputs, function.function_type.inputs), (signature.results, function.function_type.results)
    signature = FunctionType(*(tuple(old.with_element(new.element) for old, new in zip(*pair)) for pair in pairs))
    start = next(op for op in function.body.block if not isinstance(op, Require))
    for argument, type in zip(function.body.arguments, signature.inputs, strict=True):
        _declare(argument, type, Builder.before(start))
    for block in function.body.blocks:
        if not block.terminator.successors:
            _cast_operands(block.terminator, 0, signature.results)
    function.function_type = signature
    return function.body.arguments


def _match_types(op: Op) -> None:
    if isinstance(op, Inserting):
        shape = [op.static_sizes[axis] for axis in op.kept_axes(op.source.type.shape)]
        _cast_operands(op, 0, [op.source.type.with_shape(None if size == DYNAMIC else size for size in shape)])
    elif isinstance(op, tensor.ExpandShape):
        _cast_operands(op, 0, [op.source.type.with_shape(collapsed(op.result.type.shape, op.groups))])
    elif isinstance(op, tensor.CollapseShape | tensor.ExtractSlice):
        _declare(op.result, op.infer(*op.operand_types), Builder.after(op))
    elif hasattr(op, "flows"):
        ends = [block.terminator for region in op.regions for block in region.blocks]
        for sources, targets in list(op.flows()):
            for holder in (op, *ends):
                if sources and holder.operands[-len(sources) :] == tuple(sources):
                    _cast_operands(holder, len(holder.operands) - len(sources), [value.type for value in targets])
