"""Works out the version, the capabilities and the extensions that a module needs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pyre.ir import Op, Type, VectorType, bf16
from pyre_spirv.dialect.structure import Requirements
from pyre_spirv.dialect.types import CooperativeType, PointerType, Simple, inner_types, lanes, pointee, scalar_of
from pyre_spirv.grammar import CAPABILITIES, NEVER, Entry

# What lets a storage class hold numbers of 8 and of 16 bits, with no arithmetic on them.
_NARROW_STORAGE = {
    "StorageBuffer": {8: "StorageBuffer8BitAccess", 16: "StorageBuffer16BitAccess"},
    "PhysicalStorageBuffer": {8: "StorageBuffer8BitAccess", 16: "StorageBuffer16BitAccess"},
    "Uniform": {8: "UniformAndStorageBuffer8BitAccess", 16: "UniformAndStorageBuffer16BitAccess"},
    "PushConstant": {8: "StoragePushConstant8", 16: "StoragePushConstant16"},
}
_MOVING = ("spirv.Load", "spirv.Store", "spirv.SConvert", "spirv.UConvert", "spirv.FConvert")


def _scalars(type: Type) -> Iterator[Type]:
    seen, stack = {type}, [type]
    while stack:
        inner = inner_types(whole := stack.pop())
        if not inner and Simple.accepts(whole):
            yield whole
        stack += set(inner) - seen
        seen.update(inner)


class Needs:
    """Collects what is used, and settles all at the end: one need may be met by what another brings.

    Where there is a choice, it takes what is `offered`.
    """

    def __init__(self, declared: Requirements, offered: Requirements | None = None) -> None:
        self._declared, self._version = declared, declared.version
        self._offered = None if offered is None else {*with_implied(offered.capabilities), *offered.extensions}
        self._entries: dict[Entry, None] = {}
        self._computed: set[Type] = set()
        self._stored: set[Type] = set()
        self._mentioned: set[Type] = set()

    def use(self, *entries: Entry) -> None:
        self._entries.update(dict.fromkeys(entries))

    def capability(self, name: str) -> None:
        self.use(Entry(name, 0, capabilities=(name,)))

    def type(self, type: Type) -> None:
        """Note that a type is declared."""
        self._mentioned.add(type)
        if isinstance(type, VectorType) and type.length > 4:
            self.capability("Vector16")
        if isinstance(type, CooperativeType) and type.of is bf16:
            self.capability("BFloat16CooperativeMatrixKHR")
        if type is bf16:
            self.capability("BFloat16TypeKHR")
        if isinstance(type, PointerType):
            for scalar in _scalars(type.to):
                if name := _NARROW_STORAGE.get(type.storage, {}).get(scalar.bits):
                    self.capability(name)
                (self._stored if name else self._computed).add(scalar)

    def computes(self, *types: Type) -> None:
        self._computed.update(types)

    def op(self, op: Op) -> None:
        """Note what an op needs because of its types."""
        if op.name not in _MOVING:
            self.computes(*op.operand_types, *op.result_types)
        if "Atomic" in op.name:
            held = pointee(op.operands[0].type)
            if op.name.startswith("spirv.EXT."):
                self.capability(f"AtomicFloat{held.bits}{'Add' if op.name.endswith('Add') else 'MinMax'}EXT")
            elif held.is_integer and held.bits == 64:
                self.capability("Int64Atomics")
        elif op.name.endswith(("SDot", "UDot", "DotAccSat")):
            shape = lanes(op.operands[0].type), scalar_of(op.operands[0].type).bits
            self.capability("DotProductInput" + {(1, 32): "4x8BitPacked", (4, 8): "4x8Bit"}.get(shape, "All"))
        elif op.name == "spirv.Dot" and op.result.type is bf16:
            self.capability("BFloat16DotProductKHR")
        elif "source_memory_access" in op.attrs or (op.name == "spirv.Select" and not Simple.accepts(op.result.type)):
            self._version = max(self._version, 4)

    def settle(self) -> Requirements:
        computed = {scalar for type in self._computed for scalar in _scalars(type)}
        numbers = {t for t in self._mentioned if (t.is_integer or t.is_float) and t.bits in (8, 16, 64)} - {bf16}
        for number in sorted(computed & numbers | numbers - self._stored, key=str):
            self.capability(f"{'Float' if number.is_float else 'Int'}{number.bits}")
        capabilities = list(dict.fromkeys(self._declared.capabilities))
        had, offered = with_implied(capabilities), self._offered or set()
        for entry in sorted(self._entries, key=lambda entry: len(entry.capabilities)):
            choices = [CAPABILITIES[name] for name in entry.capabilities]
            if choices and not had & {choice.name for choice in choices}:
                best = min(
                    choices,
                    key=lambda c: (c.name not in offered, c.name in ("Kernel", "Addresses"), c.version == NEVER),
                )
                capabilities.append(best.name)
                had |= with_implied([best.name])
        entries = [*self._entries, *(CAPABILITIES[name] for name in sorted(had))]
        in_core = [e for e in entries if not (e.extensions if self._offered is None else offered & {*e.extensions})]
        version = max([self._version, *(entry.version for entry in in_core if entry.version != NEVER)])
        extensions = list(self._declared.extensions)
        for entry in entries:
            if entry.version > version and entry.extensions and not set(entry.extensions) & set(extensions):
                extensions.append(min(entry.extensions, key=lambda name: name not in offered))
        return Requirements(version, tuple(capabilities), tuple(extensions))


def with_implied(capabilities: Iterable[str]) -> set[str]:
    entries = [CAPABILITIES[name] for name in capabilities]
    return {name for entry in entries for name in (entry.name, *with_implied(entry.capabilities))}
