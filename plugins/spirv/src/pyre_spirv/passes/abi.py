"""`spirv-lower-abi-attrs`: makes an entry point of each function that has a `spirv.entry_point_abi`."""

from __future__ import annotations

from dataclasses import dataclass

from pyre import Error
from pyre.ir import I32, Attribute, Builder, FunctionType, Kind, ListOf, Module, Record, Type, Value, VectorType, i32
from pyre_spirv.binary.writer import interface_of
from pyre_spirv.dialect.base import StorageClass
from pyre_spirv.dialect.constants import constant
from pyre_spirv.dialect.memory import AccessChain, Chain, Load
from pyre_spirv.dialect.structure import AddressOf, EntryPoint, Func, GlobalVariable, Mode, ShaderModule
from pyre_spirv.dialect.types import ArrayType, Member, Numbers, PointerType, StructType, lanes, scalar_of
from pyre_spirv.limits import aligned

_ENTRY, _VARIABLE = "spirv.entry_point_abi", "spirv.interface_var_abi"


@dataclass(frozen=True)
class _Entry:
    workgroup_size: tuple[int, ...] = ()
    subgroup_size: int = 0
    target_width: int = 0


class _Binding(Kind[tuple[int, int, str | None]]):
    """A descriptor set, a binding, and for an argument that is no pointer a storage class."""

    description = f"#{_VARIABLE}<(set, binding), StorageClass>"

    def decode(self, attribute: Attribute) -> tuple[int, int, str | None]:
        parser = self.reader(attribute, _VARIABLE)
        place = parser.delimited("(", lambda: I32.parse(parser), ")")
        if len(place) != 2:
            raise self.mismatch()
        return place[0], place[1], StorageClass.parse(parser) if parser.accept(",") else None


_EntryAttr = Record(_ENTRY, _Entry, workgroup_size=ListOf(I32), subgroup_size=I32, target_width=I32)


def lower_abi_attrs(module: Module) -> None:
    """Arguments that have a `spirv.interface_var_abi` become global variables, with Vulkan's layout."""
    for op in module.walk():
        if isinstance(op, Func) and isinstance(op.parent, ShaderModule) and _ENTRY in op.attrs:
            try:
                _lower(op, is_kernel=op.parent.memory_model == "OpenCL")
            except Error as error:
                raise op.error(f"@{op.sym_name} cannot be an entry point: {error.message}") from None


def _lower(function: Func, *, is_kernel: bool) -> None:
    entry, name = _EntryAttr.decode(function.attrs.pop(_ENTRY)), function.sym_name
    if not function.body.blocks or function.function_type.results or len(entry.workgroup_size) not in (0, 3):
        raise Error("it needs a body, no result, and three sizes for its workgroup")
    if any(op.attrs.get("callee") == name for op in (function.parent or function).walk()):
        raise Error("it is called")
    bindings = [attrs[_VARIABLE] for attrs in function.arg_attrs or () if _VARIABLE in attrs]
    if bindings or not is_kernel:  # a kernel may keep its arguments
        if len(bindings) != len(function.body.arguments):
            raise Error(f"each of its arguments needs a {_VARIABLE}")
        build = Builder.before(next(iter(function.body.block)))
        for argument, binding in zip(function.body.arguments, bindings):
            _bind(function, argument, build, *_Binding().decode(binding))
        function.body.block.set_arguments(())
        function.function_type = FunctionType((), ())
        function.attrs.pop("arg_attrs", None)
    build = Builder.after(function)
    point = build.op(EntryPoint, execution_model="Kernel" if is_kernel else "GLCompute", fn=name, interface=())
    point.attrs["interface"] = tuple(interface_of(point, 0))
    modes = {"LocalSize": entry.workgroup_size, "SignedZeroInfNanPreserve": (entry.target_width,)}
    if is_kernel:
        modes["SubgroupSize"] = (entry.subgroup_size,)
    elif entry.subgroup_size:  # Vulkan takes it when the pipeline is made
        function.attrs[_ENTRY] = _EntryAttr.encode(_Entry(subgroup_size=entry.subgroup_size))
    for mode, values in modes.items():
        if any(values):
            build.op(Mode, fn=name, execution_mode=mode, values=values)


def _bind(function: Func, argument: Value, build: Builder, set: int, binding: int, storage: str | None) -> None:
    given, name = argument.type, f"{function.sym_name}_arg_{argument.index}"
    if isinstance(given, PointerType) and isinstance(given.to, StructType) and storage is None:
        block, storage = given.to, given.storage
    elif Numbers.accepts(given) and storage:
        block = StructType((Member(given),))
    else:
        raise Error(f"argument {argument.index} must be a pointer to a struct, or numbers with a storage class")
    if Module.lookup(function, name):
        raise Error(f"the name @{name} is taken")
    type = PointerType(_laid_out(block, 16 if storage == "Uniform" else 1)[0], storage)
    variable = Builder.before(function).op(GlobalVariable, sym_name=name, descriptor_set=set, binding=binding)
    variable.attrs["type"] = type
    pointer = build(AddressOf, variable=name, type=type)
    if isinstance(given, PointerType):
        argument.replace_uses(pointer)
        _retype_users(pointer, given)
    else:
        first = build(AccessChain, pointer, [constant(build, 0, i32)], type=PointerType(given, storage))
        argument.replace_uses(build(Load, first, type=given))


def _retype_users(pointer: Value, old: Type) -> None:
    """Access chains follow a pointer's new layout. Other users get the old type, as they do in MLIR."""
    for user in list(pointer.uses) if pointer.type is not old else ():
        if isinstance(user, Chain):
            was, user.result.type = user.result.type, user.infer()
            _retype_users(user.result, was)
        else:
            cast = Builder.before(user)("spirv.Bitcast", pointer, type=old)
            user.set_operands(cast if value is pointer else value for value in user.operands)


def _laid_out(type: Type, least: int) -> tuple[Type, int, int]:
    """`type` with the offsets and strides that it lacks, its size and its alignment.

    Arrays and structs are aligned to `least` bytes or more.
    """
    if Numbers.accepts(type):
        size = scalar_of(type).bits // 8
        return (
            type,
            size * lanes(type),
            size * (4 if isinstance(type, VectorType) and type.length == 3 else lanes(type)),
        )
    if isinstance(type, ArrayType) and not isinstance(type.length, str):
        of, size, alignment = _laid_out(type.of, least)
        stride = type.stride or aligned(size, max(alignment, least))
        return ArrayType(type.length, of, stride), stride * (type.length or 0), max(alignment, least)
    if not isinstance(type, StructType):
        raise Error(f"Pyre has no layout for {type}")
    members, end, widest = [], 0, least
    for member in type.members:
        of, size, alignment = _laid_out(member.type, least)
        offset = aligned(end, alignment) if member.offset is None else member.offset
        members.append(member._replace(type=of, offset=offset))
        end, widest = max(end, offset + size), max(widest, alignment)
    return StructType(tuple(members), type.name, type.decorations), aligned(end, widest), widest
