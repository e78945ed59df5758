"""`spirv-rewrite-inserts`"""

from __future__ import annotations

from pyre.ir import Builder, Module, Patterns, Value
from pyre.passes import rewrite
from pyre_spirv.dialect.composites import Construct, Insert
from pyre_spirv.dialect.constants import SpecOperation
from pyre_spirv.dialect.types import member_count

_patterns = Patterns()


@_patterns(Insert)
def _construct(op: Insert, build: Builder) -> Value | None:
    count, members = member_count(op.result.type), dict[int, Value]()
    insert = None if isinstance(op.parent, SpecOperation) else op
    while insert and len(insert.indices) == 1:
        members.setdefault(insert.indices[0], insert.part)
        if (start := insert.composite.producer(Construct)) and len(start.operands) == count:
            members = dict(enumerate(start.operands)) | members
        if len(members) == count:
            return build(Construct, [members[i] for i in sorted(members)], type=op.result.type)
        insert = insert.composite.producer(Insert)
    return None


def rewrite_inserts(module: Module) -> None:
    """A chain of inserts that sets every member of a composite, in any order, becomes one construct."""
    rewrite(module, _patterns)
