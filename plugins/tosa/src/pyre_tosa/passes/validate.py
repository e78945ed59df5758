"""`tosa-validate` and `tosa-attach-target`: whether a program fits a level, some profiles and some extensions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from pyre import Error
from pyre.ir import Choice, DialectAttr, IntegerType, ListOf, Module, Op, Record, String, TensorType
from pyre_tosa.ops.base import ShapeOp, least, tosa
from pyre_tosa.ops.building import static_sizes
from pyre_tosa.ops.control_flow import ControlFlow
from pyre_tosa.ops.data import Custom
from pyre_tosa.ops.image import Resize
from pyre_tosa.ops.layout import Concat, Gather, Scatter
from pyre_tosa.ops.linear import Fourier, Matmul
from pyre_tosa.ops.types import ShapeType, number
from pyre_tosa.ops.variables import Variable
from pyre_tosa.ops.windows import Convolution, Forward, Pool, Sliding
from pyre_tosa.passes.profiles import COMBINATIONS, PROFILES, combination, requirements

Level = Literal["8k", "none"]
Profile = Literal["pro_int", "pro_fp"]
Extension = Literal[
    "int16",
    "int4",
    "bf16",
    "fp8e4m3",
    "fp8e5m2",
    "fft",
    "variable",
    "controlflow",
    "doubleround",
    "inexactround",
    "dynamic",
    "mxfp",
    "int64",
    "shape",
]

# Each limit at level 8K, and at level none.
LIMITS = {
    "MAX_RANK": (6, 32),
    "MAX_KERNEL": (8192, 2**31 - 1),
    "MAX_STRIDE": (8192, 2**31 - 1),
    "MAX_SCALE": (256, 2048),
    "MAX_LOG2_SIZE": (31, 63),
    "MAX_NESTING": (6, 256),
    "MAX_TENSOR_LIST_SIZE": (64, 256),
}
# The operands that must be constants, unless the target has the extension `dynamic`.
_CONSTANTS = {"a_zp", "b_zp", "input_zp", "weight_zp", "output_zp", "multiplier", "shift", "table", "pad_const"}
_TARGET_KEY = "tosa.target_env"


@dataclass(frozen=True)
class Target:
    """What a program may use."""

    specification_version: str = "1.0"
    level: str = "8k"
    profiles: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()


_TARGET = Record(
    _TARGET_KEY,
    Target,
    specification_version=String,
    level=Choice(None, " ".join(get_args(Level))),
    profiles=ListOf(Choice(None, " ".join(PROFILES))),
    extensions=ListOf(Choice(None, " ".join(get_args(Extension)))),
)


def attach_target(
    module: Module,
    specification_version: Literal["1.0", "1.1.draft"] = "1.0",
    level: Level = "8k",
    profiles: tuple[Profile, ...] = (),
    extensions: tuple[Extension, ...] = (),
) -> None:
    """Record a target in the module, which is how MLIR 22 gives `tosa-validate` its options."""
    word = '"8k"' if level == "8k" else level
    module.attrs[_TARGET_KEY] = DialectAttr(
        _TARGET_KEY,
        f'specification_version = "{specification_version}", level = {word}, '
        f"profiles = [{', '.join(profiles)}], extensions = [{', '.join(extensions)}]",
    )


def validate(
    module: Module,
    level: Level | None = None,
    profile: tuple[Profile, ...] | None = None,
    extension: tuple[Extension, ...] | None = None,
    strict_op_spec_alignment: bool = False,
    allow_invalid_op_datatype_combinations: bool = False,
) -> None:
    """The options override an attached target. Where neither names a profile or an extension, all are allowed."""
    if _TARGET_KEY in module.attrs:
        try:
            target = _TARGET.decode(module.attrs[_TARGET_KEY])
        except Error as error:
            raise module.error(f"has a wrong '{_TARGET_KEY}': {error.message}") from None
    else:
        target = Target(profiles=PROFILES, extensions=() if profile else get_args(Extension))
    target = replace(
        target,
        level=level or target.level,
        profiles=target.profiles if profile is None else profile,
        extensions=target.extensions if extension is None else extension,
    )
    for op in module.walk():
        if op.dialect is tosa:
            _check_level(op, target.level)
            if not allow_invalid_op_datatype_combinations:
                _check_types(op, target)
            _check_features(op, target)
            if strict_op_spec_alignment:
                _check_strictly(op)


def _tensors(op: Op) -> list[TensorType]:
    types = [op.type] if isinstance(op, Variable) else [*op.operand_types, *op.result_types]
    return [type for type in types if isinstance(type, TensorType)]


def _check_level(op: Op, level: str) -> None:
    for limit, what, amount in _measures(op):
        if amount > (most := LIMITS[limit][level == "none"]):
            raise op.error(f"failed level check: {what} is {amount}, but {limit} is {most} at level {level}")


def _measures(op: Op) -> Iterator[tuple[str, str, int]]:
    """Each amount that a level limits: the limit's name, what the amount is, and the amount."""
    for type in _tensors(op):
        if not type.ranked:
            raise op.error(f"failed level check: {type} is unranked, so it may break MAX_RANK")
        yield "MAX_RANK", f"the rank of {type}", type.rank
        size = type.with_shape(map(least, type.shape)).count * -(-number(type).bits // 8)
        yield "MAX_LOG2_SIZE", f"the number of bits to address {type}", size.bit_length()
    if isinstance(op, Sliding):
        yield from _window_measures(op)
    if isinstance(op, Fourier):
        yield "MAX_KERNEL", "the size of the transform", max(map(least, op.real.type.shape[1:]))
    if isinstance(op, Resize) and (scale := static_sizes(op.scale)):
        yield "MAX_SCALE", "the scale", max(scale[0] // scale[1], scale[2] // scale[3])
    if isinstance(op, Concat | Custom | ControlFlow):
        yield "MAX_TENSOR_LIST_SIZE", "the number of inputs or results", max(len(op.inputs), len(op.results))  # type: ignore[union-attr]
    if isinstance(op, ControlFlow):
        depth, outer = 1, op.parent
        while outer:
            depth, outer = depth + isinstance(outer, ControlFlow), outer.parent
        yield "MAX_NESTING", "the depth of nested graphs", depth + 1


def _window_measures(op: Sliding) -> Iterator[tuple[str, str, int]]:
    if isinstance(op, Pool):
        yield "MAX_KERNEL", "the kernel", max(op.kernel)
    elif isinstance(op, Convolution):
        gaps = op.dilation if isinstance(op, Forward) else (1, 1)
        sizes = [least(size) * gap for size, gap in zip(op.kernel(op.weight.type.shape), gaps)]
        yield "MAX_KERNEL", "the dilated kernel" if max(gaps) > 1 else "the kernel", max(sizes)
    key = "pad" if "pad" in op.attrs else "out_pad"
    yield "MAX_KERNEL", key, max(op.attrs[key])
    yield "MAX_STRIDE", "the stride", max(op.stride)


def _check_types(op: Op, target: Target) -> None:
    if isinstance(op, Matmul) and number(op.a.type) is not number(op.b.type) and target.specification_version == "1.0":
        raise op.error(f"multiplies {op.a.type.element} by {op.b.type.element}, but TOSA 1.0 does not mix them")
    if op.name in COMBINATIONS and (found := combination(op)) not in COMBINATIONS[op.name]:
        listed = ", ".join(f"({entry})" for entry in COMBINATIONS[op.name]) if op.name != "tosa.cast" else "other casts"
        raise op.error(f"has the element types ({found}), but TOSA 1.0 has only {listed}".replace(">", " -> "))
    if isinstance(op, Gather | Scatter) and number(op.indices.type).bits != 32:
        raise op.error(f"has indices of {op.indices.type.element}, but those of TOSA 1.0 are i32")


def _check_features(op: Op, target: Target) -> None:
    offered = {*target.profiles, *target.extensions, *(["any"] if target.profiles else [])}
    for need in requirements(op):
        if need not in offered:
            what = f"the {'profile' if need in PROFILES else 'extension'} {need}"
            has = ", ".join((*target.profiles, *target.extensions)) or "none"
            raise op.error(f"requires {'a profile' if need == 'any' else what}, but the target has {has}")
    if "dynamic" not in offered:
        for name in op.schema.fields:
            if name in _CONSTANTS and getattr(op, name).constant is None:
                raise op.error(
                    f"requires the extension dynamic, since its '{name}' is not a constant", getattr(op, name)
                )
        for value in op.operands:
            if isinstance(value.type, ShapeType) and not value.producer(ShapeOp):
                raise op.error("requires the extension dynamic, since a shape of it is not known when compiling", value)


def _check_strictly(op: Op) -> None:
    for type in _tensors(op):
        if not type.static:
            raise op.error(f"has the type {type}, but the shapes of TOSA 1.0 are static")
        if isinstance(type.element, IntegerType) and type.element.sign:
            raise op.error(f"has the type {type}, but the integers of TOSA 1.0 are signless")
    if isinstance(op, ControlFlow) and (outer := [*op.captures()]):
        raise op.error("uses a value from outside its regions, which in TOSA see only their inputs", outer[0])
    if isinstance(op, Scatter) and (indices := op.indices.constant) is not None:
        rows = np.sort(indices)
        if (repeated := rows[:, 1:][rows[:, 1:] == rows[:, :-1]]).size:
            raise op.error(f"has the index {repeated[0]} twice in one batch, which TOSA forbids", op.indices)
