"""Gives the arguments of a module's functions static or symbolic sizes, and carries those through the module."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from pyre.ir import (
    Constant,
    Dictionary,
    FunctionLike,
    FunctionType,
    Module,
    Size,
    TensorType,
    TupleType,
    Type,
    compatible,
    i64,
    leaves,
    sizes,
    tensor,
    verify,
)
from pyre.ir.spelling.parser import is_within_bounds, upper_bounds
from pyre.ir.symbolic import axis_name, resize, symbol_places
from pyre.passes.dce import remove_unused_functions
from pyre.passes.manager import PassManager

Shapes = Sequence[Sequence[int] | None]
_LARGE_SAMPLE = 1 << 13  # elements, of which a leading dimension typically has few


def is_static(signature: FunctionType) -> bool:
    return all(type.static for type in (*signature.inputs, *signature.results))


def isolate(module: Module, name: str) -> FunctionLike:
    """Leave `name` as the only public function."""
    for function in module.entry_points:
        if function.sym_name != name:
            function.visibility = "private"
    remove_unused_functions(module)
    (entry,) = module.entry_points
    return entry


def specialize(module: Module, shapes: Mapping[str, Shapes], passes: PassManager | None = None) -> None:
    """Give these functions these argument shapes, and let plugins carry them through the module."""
    for function in module.entry_points:
        if function.sym_name in shapes:
            _settle(function, shapes[function.sym_name])
    _carry_shapes(module, passes)


def take_own_shapes(module: Module) -> None:
    """Give each argument that is still dynamic the shape in its attribute `pyre.shape`, if it has one."""
    shapes = {}
    for function in module.entry_points:
        types, attrs = function.function_type.inputs, function.attrs.get("arg_attrs", ())
        own = [_own_shape(type, each.get("pyre.shape")) for type, each in zip(types, attrs)]
        if any(own) and len(leaves(types)) == len(types):
            shapes[function.sym_name] = own
    if shapes:
        specialize(module, shapes)


def _own_shape(type: Type, given: object) -> list[int] | None:
    is_shape = isinstance(given, Constant) and given.type.element is i64 and given.type.rank == 1
    return given.array.tolist() if is_shape and not type.static and (given.array >= 0).all() else None  # type: ignore[attr-defined]


def _settle(function: FunctionLike, shapes: Shapes) -> None:
    # A symbol that several arguments share gets its value from the first that has a shape.
    types = [
        type if shape else tensor([], type.element)
        for type, shape in zip(leaves(function.function_type.inputs), shapes)
    ]
    places = symbol_places(types).items()
    values = {
        name: shape[axis]
        for name, (i, axis) in places
        if i < len(shapes) and (shape := shapes[i]) and axis < len(shape)
    }
    for op in function.walk() if function.function_type.symbolic else ():
        resize(op, lambda size: sizes.substitute(size, {s: values.get(s.name, s.size) for s in sizes.symbols(size)}))
    _reshape_arguments(function, shapes)


def name_sizes(module: Module, passes: PassManager | None = None) -> None:
    """Give each dynamic dimension of each argument a symbol, and let plugins carry those through the module."""
    for function in module.entry_points:
        types = leaves(function.function_type.inputs)
        _reshape_arguments(function, [_named_shape(i, type) for i, type in enumerate(types)])
    _carry_shapes(module, passes)


def bounds_in(module: Module) -> Dictionary:
    """For each public function, the input, the axis and the most of each bound. `name_sizes` takes them as given."""

    def listed(types: Sequence[Type]) -> tuple[tuple[int, int, int], ...]:
        axes = ((i, axis, most) for i, type in enumerate(types) for axis, most in enumerate(upper_bounds(type)))
        return tuple((i, axis, most) for i, axis, most in axes if most is not None)

    return Dictionary({f.sym_name: listed(leaves(f.function_type.inputs)) for f in module.entry_points})


def _named_shape(position: int, type: Type) -> Sequence[Size] | None:
    if not isinstance(type, TensorType) or not type.ranked:
        return None
    bounds = {axis: most for axis, most in enumerate(upper_bounds(type)) if most is not None}

    def named(axis: int, **fields: int) -> Size:
        return sizes.Symbol(axis_name(position, axis), **fields).within(0, bounds.get(axis, math.inf)).size

    shape = [named(axis) if n is None else n for axis, n in enumerate(type.shape)]
    is_batched = sizes.typical(math.prod(shape[1:])) >= _LARGE_SAMPLE or (
        type.is_integer and sizes.is_symbolic(*shape[1:])
    )
    if is_batched and type.shape[0] is None:
        shape[0] = named(0, typical=2)
    return shape


def _reshape_arguments(function: FunctionLike, shapes: Shapes) -> None:
    given = enumerate(shapes)

    def settled(type: Type) -> Type:
        if isinstance(type, TupleType):
            return TupleType(tuple(map(settled, type.members)))
        position, shape = next(given, (0, None))
        static = tensor(shape, type.element) if shape is not None and isinstance(type, TensorType) else type
        if not compatible(static, type) or not is_within_bounds(shape or (), type):
            raise function.error(f"@{function.sym_name} cannot take {static} as argument {position}, which is {type}")
        return static

    for argument in function.body.arguments:
        argument.type = settled(argument.type)
    function.retype()


def _carry_shapes(module: Module, passes: PassManager | None) -> None:
    unverified = PassManager(passes.target if passes else None, verify_each=False)
    unverified.observers = passes.observers if passes else []
    unverified.run(module, "@specialize")
    verify(module)  # shapes that do not fit each other show only now, and are no pass's fault
