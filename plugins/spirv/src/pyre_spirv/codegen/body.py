"""Emits a kernel's ops for one invocation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from pyre import Error
from pyre.ir import Affine, Block, Op, Type, Value, Variable, i32, index
from pyre_codegen.analysis import Contraction
from pyre_codegen.control import Control
from pyre_codegen.kernel import Access, Index, Load, Loops, Reduce, Store, bounds, delinearize, substitute
from pyre_spirv.codegen.buffers import Buffer
from pyre_spirv.codegen.scalars import compare, compute, held, literal
from pyre_spirv.codegen.shader import Shader, Values
from pyre_spirv.dialect.types import Member, StructType
from pyre_std.dialects import arith, scf

Point = tuple[Affine, ...]
_ON_OFFSETS = {"addi": "IAdd", "subi": "ISub", "muli": "IMul", "divui": "UDiv", "remui": "UMod"}
_ON_OFFSETS |= {"xori": "BitwiseXor", "shrsi": "ShiftRightArithmetic"}


class Body(Control[Value]):
    """`values` has the shader's value for each of the kernel's. A point is in terms of the shader's own counters."""

    offset_bits = 32

    def __init__(self, shader: Shader, buffers: Mapping[Value, Buffer]) -> None:
        self.shader, self.buffers = shader, buffers
        self.values: dict[Value, Value] = {}
        self._counters: list[Value] = []
        self._extents: list[int] = []

    # Indices

    def counter(self, value: Value, extent: int) -> Affine:
        """An i32 that is below `extent`, as a variable of expressions."""
        self._counters.append(value)
        self._extents.append(extent)
        return Affine.dim(len(self._counters) - 1)

    def point(self, position: Affine, extents: Sequence[int]) -> Point:
        """The point at a row-major position."""
        return tuple(delinearize(position, extents, self._extents))

    def evaluate(self, expression: Affine, symbols: Values = ()) -> Value:
        """Sums the outer counters first, so that the partial sums are shared and can leave the loops."""
        s, terms = self.shader, []
        for atom, factor in expression.terms.items():
            if isinstance(atom, Variable):
                value = self._counters[atom.position] if atom.kind == "d" else symbols[atom.position]
            else:
                lhs, rhs = self.evaluate(atom.lhs, symbols), self.evaluate(atom.rhs, symbols)
                value = self.compound(atom.kind, lhs, rhs, natural=bounds(atom.lhs, self._extents)[0] >= 0)
            depth = max((v.position for v in Affine(0, {atom: 1}).variables() if v.kind == "d"), default=-1)
            terms.append((depth, value if factor == 1 else s.op("IMul", value, factor)))
        values = [value for _, value in sorted(terms, key=lambda term: term[0])]
        total, *rest = values + [s.constant(expression.constant)] * bool(expression.constant or not values)
        for value in rest:
            total = s.op("IAdd", total, value)
        return total

    def integer(self, name: str, a: Value, b: Value | int, type: Type | None = None) -> Value:
        s = self.shader
        b = s.constant(b, a.type) if isinstance(b, int) else b
        return compute(s, f"arith.{name}", type, type, a, b) if type else s.op(_ON_OFFSETS[name], a, b)

    def less(self, a: Value | int, b: Value, *, unsigned: bool) -> Value:
        a = self.shader.constant(a, b.type) if isinstance(a, int) else a
        return compare(self.shader, "ult" if unsigned else "slt", a, b)

    def repeat(
        self, inits: Values, test: Callable[[Values], tuple[Value, Values]], step: Callable[[Values], Values]
    ) -> Values:
        return self.shader.repeat(inits, test, step)

    def _offset(self, access: Access, point: Point) -> Value:
        symbols = [self.shader.cast("SConvert", self.values[symbol], i32) for symbol in access.symbols]
        return self.evaluate(substitute(access.offset, point, self._extents), symbols)

    def nest(
        self, extents: Sequence[int], point: Point, inits: Values, body: Callable[[Point, Values], Values]
    ) -> Values:
        """Carry values through `body` for each point of more dimensions, in order."""
        if not extents:
            return body(point, inits)

        def step(i: Value, carried: Values) -> Values:
            return self.nest(extents[1:], (*point, self.counter(i, extents[0])), carried, body)

        return self.shader.loop(0, extents[0], inits, step)

    # Ops

    def run(self, ops: Iterable[Op], point: Point) -> None:
        for op in ops:
            try:
                self.values.update(zip(op.results, self.emit(op, point), strict=True))
            except Error as error:
                raise op.locate(error) from None

    def block(self, block: Block, point: Point, arguments: Values = ()) -> Values:
        *ops, terminator = block
        self.values.update(zip(block.arguments, arguments))
        self.run(ops, point)
        return self.of(terminator.operands)

    def of(self, values: Iterable[Value]) -> list[Value]:
        return [self.values[value] for value in values]

    def emit(self, op: Op, point: Point) -> Values:
        s = self.shader
        match op:
            case Load():
                return [self.buffers[op.memory].load(self._offset(op, point))]
            case Store():
                self.buffers[op.memory].store(self._offset(op, point), self.values[op.value])
                return ()
            case Index():
                return [s.cast("SConvert", self._offset(op, point), held(s, index))]
            case arith.Constant():
                return [literal(s, op.value.array, op.result.type)]
            case Loops():
                return self.nest(
                    op.extents, point, self.of(op.operands), lambda at, args: self.block(op.body.block, at, args)
                )
            case scf.If():
                then, otherwise = (lambda r=r: self.block(r.block, point) if r.blocks else () for r in op.regions)
                return s.branch(self.values[op.condition], then, otherwise)
            case scf.For() | scf.While():
                return self.loop(op, self.of(op.operands), lambda block, values: self.block(block, point, values))
        if op.name == "arith.mului_extended" and op.results[0].type is i32:
            halves = s.op("UMulExtended", *self.of(op.operands), type=StructType((Member(i32), Member(i32))))
            return [s.op("CompositeExtract", halves, indices=(i,)) for i in range(2)]
        if len(op.results) != 1 or op.regions or not op.operands:
            raise op.error("cannot be compiled for this target")
        if predicate := op.attrs.get("predicate"):
            return [compare(s, predicate, *self.of(op.operands))]
        if _may_fuse(op):
            return [s.op("FMul" if op.name == "arith.mulf" else "FAdd", *self.of(op.operands), exact=False)]
        return [compute(s, op.name, op.operands[-1].type, op.result.type, *self.of(op.operands))]


def _may_fuse(op: Op) -> bool:
    """Whether it is the product or the sum in a sum of products, which a driver may do in one step."""
    parent = op.parent
    if op.name not in ("arith.mulf", "arith.addf") or not isinstance(parent, Reduce) or not parent.combiners:
        return False
    return any(op in (each.add, each.product) for each in Contraction.all(parent))
