"""Serializes a spirv.module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pyre import Error
from pyre.ir import Attr, Block, Op, Operand, Operands, OptionalOperand, Region, Symbol, TypeAttr, Value, VectorType, i1
from pyre_spirv.binary import decorations
from pyre_spirv.binary.declarations import Declarations, literal_words
from pyre_spirv.binary.instructions import instruction, join, string_words
from pyre_spirv.binary.requirements import Needs
from pyre_spirv.binary.structuring import in_order, plain_hints, targets
from pyre_spirv.dialect.base import Enum, Instruction
from pyre_spirv.dialect.constants import ConstantOp, ReferenceOf, Replicate, SpecOperation
from pyre_spirv.dialect.control_flow import BranchConditional, Branching, Construct, Loop, Merge, SelectionMerge, Switch
from pyre_spirv.dialect.memory import Variable, storage_of
from pyre_spirv.dialect.structure import (
    AddressOf,
    Call,
    EntryPoint,
    Func,
    GlobalVariable,
    ModeSetting,
    Requirements,
    ShaderModule,
)
from pyre_spirv.grammar import CAPABILITIES, EXTENDED, GRAMMAR, OPCODES

# Their values are declared outside functions.
_GLOBAL = ConstantOp | Replicate | AddressOf | ReferenceOf | SpecOperation


def serialize(program: Op) -> bytes:
    """The binary of a verified spirv.module, or of the only one in `program`."""
    modules = [op for op in program.walk() if isinstance(op, ShaderModule)]
    if len(modules) != 1:
        raise Error(f"a binary holds one spirv.module, but the program has {len(modules)}", program.loc)
    return write(modules[0])[0]


def least_requirements(module: ShaderModule, offered: Requirements | None) -> Requirements:
    """What the ops of a module need, whatever it declares."""
    _contents(shared := Declarations(module, Needs(Requirements(), offered)))
    return shared.needs.settle()


def _contents(shared: Declarations) -> tuple[list[int], list[int], list[int]]:
    """The words of the module's models, of its execution modes and of its functions. `shared` collects the rest."""
    module = shared.module
    models = [
        shared.enumerant("AddressingModel", module.addressing_model),
        shared.enumerant("MemoryModel", module.memory_model),
    ]
    imports: list[int] = []
    functions: list[int] = []
    modes: list[int] = []
    for op in module.body.block:
        if isinstance(op, ModeSetting):
            values = [shared.symbol(value) if isinstance(value, str) else value for value in op.values]
            mode, name = shared.enumerant("ExecutionMode", op.execution_mode), op.name.removeprefix("spirv.")
            modes += instruction(name, shared.symbol(op.fn), mode, *values)
        elif isinstance(op, EntryPoint):
            shared.enumerant("ExecutionModel", op.execution_model)
        elif isinstance(op, Func):
            (functions if op.body.blocks else imports).extend(_Function(shared, op).words())
        else:
            shared.symbol(op.attrs["sym_name"])
    return models, modes, imports + functions


def write(module: ShaderModule) -> tuple[bytes, Requirements]:
    """The binary, and all that it needs of a device."""
    shared = Declarations(module, Needs(module.requires or Requirements()))
    models, modes, functions = _contents(shared)
    entries = [op for op in module.body.block if isinstance(op, EntryPoint)]
    if not entries:
        shared.needs.capability("Linkage")
    needs, words = shared.needs.settle(), list[int]()
    for capability in needs.capabilities:
        words += instruction("Capability", CAPABILITIES[capability].number)
    for extension in needs.extensions:
        words += instruction("Extension", *string_words(extension))
    for name, id in shared.sets.items():
        words += instruction("ExtInstImport", id, *string_words(name))
    words += instruction("MemoryModel", *models)
    for op in entries:
        model, interface = GRAMMAR["ExecutionModel"].number(op.execution_model), interface_of(op, needs.version)
        words += instruction(
            "EntryPoint", model, shared.symbol(op.fn), *string_words(op.fn), *map(shared.symbol, interface)
        )
    words += modes + shared.names + shared.annotations + shared.globals + functions
    return join(needs.version, shared.new_id(), words), needs


def interface_of(entry: EntryPoint, version: int) -> list[str]:
    """The variables that it lists or uses. Before version 1.4, only inputs and outputs belong here."""
    names, functions = dict.fromkeys(entry.interface), [entry.fn]
    for function in functions:
        for op in Func.named(entry, function).walk():
            if isinstance(op, AddressOf):
                names[op.variable] = None
            elif isinstance(op, Call) and op.callee not in functions:
                functions.append(op.callee)
    storage = {name: getattr(GlobalVariable.named(entry, name).type, "storage", "") for name in names}
    return [name for name in names if version >= 4 or storage[name] in ("Input", "Output")]


@dataclass
class _Run:
    """A block of the binary. If it starts a block of the text, its phis are that one's arguments."""

    label: int
    starts: Block | None = None
    words: list[int] = field(default_factory=list)


class _Function:
    def __init__(self, shared: Declarations, function: Func) -> None:
        self._shared, self._function = shared, function
        self._ids: dict[Value | Block, int] = defaultdict(shared.new_id)
        self._runs: list[_Run] = []
        self._variables: list[int] = []
        self._labels: dict[Op, int] = {}  # of the run that each branch ends
        self._orders: dict[Region, list[Block]] = {}
        self._incoming: dict[Block, dict[Op, Sequence[Value]]] = defaultdict(dict)
        self._exits: set[Block] = set()  # where a branch may go without being a selection
        self._same: dict[Value, Value] = {}
        if function.body.blocks:
            self._survey(function.body)
            self._drop_trivial_phis()

    def _survey(self, region: Region) -> None:
        owner, blocks = region.parent, region.blocks
        tail = blocks[-2:] if isinstance(owner, Loop) else blocks[-1:] if isinstance(owner, Construct) else []
        found = in_order(blocks[0], lambda block: [*targets(block), *(tail if block is blocks[0] else ())])
        self._orders[region] = [block for block in found if block not in tail] + tail
        self._exits.update(tail)
        for op in (op for block in self._orders[region] for op in block):
            if isinstance(op, Construct) and op.body.blocks:
                self._survey(op.body)
                self._same.update(zip(op.results, op.body.yielded))
            elif isinstance(op, SelectionMerge):
                self._exits.update(op.successors)
            elif isinstance(op, Branching):
                for block, values in op.edges:
                    if tuple(self._incoming[block].setdefault(op, values)) != tuple(values):
                        raise op.error("passes different values to one block, which a binary cannot say")

    def _drop_trivial_phis(self) -> None:
        """An argument that always gets one value is that value. Pointers, which no phi may have, rely on it."""
        changed = True
        while changed:
            changed = False
            for block, edges in self._incoming.items():
                for argument in (argument for argument in block.arguments if argument not in self._same):
                    sources = {self._resolved(values[argument.index]) for values in edges.values()} - {argument}
                    if len(sources) == 1:
                        self._same[argument], changed = sources.pop(), True

    def _resolved(self, value: Value) -> Value:
        while value in self._same:
            value = self._same[value]
        return value

    def _id(self, value: Value) -> int:
        shared, value = self._shared, self._resolved(value)
        if value not in self._ids:
            match op := value.owner:
                case ConstantOp():
                    self._ids[value] = shared.constant(op.value, value.type)
                case Replicate():
                    self._ids[value] = shared.constant(op.data, value.type)
                case AddressOf(variable=name) | ReferenceOf(spec_const=name):
                    self._ids[value] = shared.symbol(name)
                case SpecOperation(wrapped=Instruction() as inner):
                    self._ids[value] = shared.declare(
                        "SpecConstantOp", value.type, inner.opcode().number, *self._fields(inner)
                    )
        return self._ids[value]

    def _emit(self, name: str, *operands: int) -> None:
        self._runs[-1].words += instruction(name, *operands)

    def words(self) -> list[int]:
        shared, function, signature = self._shared, self._function, self._function.function_type
        control, id = shared.enumerant("FunctionControl", function.function_control), shared.symbol(function.sym_name)
        words = instruction("Function", shared.result_type(signature.results), id, control, shared.type(signature))
        shared.needs.computes(*signature.inputs, *signature.results)
        if decorations.is_imported(function) == bool(function.body.blocks):
            problem = "has a body, but is imported" if function.body.blocks else "has no body, and is not imported"
            raise function.error(f"@{function.sym_name} {problem}")
        for i, type in enumerate(signature.inputs):
            id = self._id(function.body.arguments[i]) if function.body.blocks else shared.new_id()
            words += instruction("FunctionParameter", shared.type(type), id)
            if function.arg_attrs:
                shared.decorate([id], *((name, None) for name in decorations.of_argument(function.arg_attrs[i])))
        if function.body.blocks:
            self._runs.append(_Run(shared.new_id()))
            self._region(function.body)
        for run in self._runs:
            words += instruction("Label", run.label)
            words += self._variables if run is self._runs[0] else self._phis(run.starts) if run.starts else []
            words += run.words
        return words + instruction("FunctionEnd")

    def _phis(self, block: Block) -> list[int]:
        words = []
        for argument in (argument for argument in block.arguments if argument not in self._same):
            edges = self._incoming[block].items()
            pairs = [word for op, values in edges for word in (self._id(values[argument.index]), self._labels[op])]
            words += instruction(
                "Phi" if pairs else "Undef", self._shared.type(argument.type), self._id(argument), *pairs
            )
            self._shared.needs.computes(argument.type)
        return words

    def _region(self, region: Region) -> None:
        """The first block goes on in the current run, and so does whatever follows the last."""
        owner, blocks = region.parent, region.blocks
        for block in self._orders[region]:
            if block is not blocks[0]:
                self._runs.append(_Run(self._ids[block], block))
            *ops, end = block
            heads = isinstance(owner, Loop) and block is blocks[1]
            if heads and (not isinstance(end, Branching) or isinstance(end, Switch) or any(_splits(op) for op in ops)):
                self._loop_merge(owner)
                self._emit("Branch", label := self._shared.new_id())
                self._runs.append(_Run(label))
                heads = False
            for op in ops:
                self._op(op)
            if heads:
                self._loop_merge(owner)
            elif isinstance(end, BranchConditional | Switch) and not isinstance(end.previous, SelectionMerge):
                if isinstance(owner, Construct) and block is blocks[0]:
                    self._selection_merge(blocks[-1], owner.control)
                elif isinstance(end, Switch) or (len(set(end.successors)) > 1 and not self._exits & {*end.successors}):
                    raise end.error("must start a spirv.mlir.selection, or leave a loop")
            self._op(end)

    def _selection_merge(self, merge: Block, control: str) -> None:
        self._emit("SelectionMerge", self._ids[merge], plain_hints(GRAMMAR["SelectionControl"], control))

    def _loop_merge(self, loop: Any) -> None:
        continues, merge = loop.body.blocks[-2:]
        self._emit(
            "LoopMerge", self._ids[merge], self._ids[continues], plain_hints(GRAMMAR["LoopControl"], loop.control)
        )

    def _op(self, op: Op) -> None:
        try:
            if isinstance(op, Instruction | Call):
                self._instruction(op)
            elif isinstance(op, Construct):
                if op.body.blocks:
                    self._region(op.body)
            elif isinstance(op, Branching):
                self._branch(op)
            elif isinstance(op, SelectionMerge):
                self._selection_merge(op.successors[0], op.control)
            elif not isinstance(op, _GLOBAL | Merge):
                raise op.error("cannot be part of a SPIR-V function")
        except Error as error:
            raise op.locate(error) from None

    def _branch(self, op: Branching) -> None:
        self._labels[op], labels = self._runs[-1].label, [self._ids[block] for block in op.successors]
        if isinstance(op, Switch):
            type, cases = op.selector.type, []
            for case, label in zip(op.cases, labels[1:]):
                cases += [*literal_words(case if str(type).startswith("s") else case % (1 << type.bits), type), label]
            self._emit("Switch", self._id(op.selector), labels[0], *cases)
        elif isinstance(op, BranchConditional):
            self._emit("BranchConditional", self._id(op.condition), *labels, *op.branch_weights or ())
        else:
            self._emit("Branch", *labels)

    def _fields(self, op: Op) -> list[int]:
        words: list[int] = []
        for declared in op.schema.fields.values():
            if isinstance(declared, Operand | OptionalOperand | Operands):
                words += map(self._id, declared.values(op))
            elif isinstance(declared, Attr) and (value := op.attrs.get(declared.key)) is not None:
                words += self._attribute(declared.kind, value)
        return words

    def _attribute(self, kind: object, value: Any) -> Sequence[int]:
        shared = self._shared
        if kind is TypeAttr:
            return [shared.type(value)]
        if not isinstance(kind, Enum):
            return [shared.symbol(value)] if kind is Symbol else value if isinstance(value, tuple) else [value]
        if (kind.enumeration.name, value, shared.module.memory_model) == ("Scope", "Device", "Vulkan"):
            shared.needs.capability("VulkanMemoryModelDeviceScope")
        number = shared.enumerant(kind.enumeration.name, value)
        return [shared.integer(number) if kind.by_id else number]

    def _instruction(self, op: Instruction | Call) -> None:
        shared, operands = self._shared, self._fields(op)
        entry = OPCODES["FunctionCall"] if isinstance(op, Call) else op.opcode()
        shared.needs.use(entry)
        shared.needs.op(op)
        if not op.results and not isinstance(op, Call):
            self._emit(entry.name, *operands)
            return
        type, id = shared.result_type(op.result_types), self._id(op.result) if op.results else shared.new_id()
        shared.decorate_like(id, op)
        if extended := EXTENDED.get(op.name.split(".")[1]):
            self._emit("ExtInst", type, id, shared.sets[extended], entry.number, *operands)
        elif entry.name == "GenericCastToPtrExplicit":
            self._emit(entry.name, type, id, *operands, shared.enumerant("StorageClass", storage_of(op.result)))
        elif isinstance(op, Variable):  # all stand at the start, where only constants can be their first values
            early = op.initializer and isinstance(op.initializer.owner, _GLOBAL) and len(self._runs) == 1
            self._variables += instruction("Variable", type, id, *operands[: 1 + bool(early)])
            if op.initializer and not early:
                self._emit("Store", id, operands[1])
        else:
            if entry.name == "Select" and op.operands[0].type is i1 and isinstance(op.result.type, VectorType):
                lanes, conditions = op.result.type.length, shared.new_id()  # before version 1.4, each lane needs one
                self._emit("CompositeConstruct", shared.type(VectorType(lanes, i1)), conditions, *[operands[0]] * lanes)
                operands[0] = conditions
            self._emit(entry.name, type, id, *operands)


def _splits(op: Op) -> bool:
    return isinstance(op, Construct | SelectionMerge)
