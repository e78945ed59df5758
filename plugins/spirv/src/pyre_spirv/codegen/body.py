"""Emits a kernel's ops for one invocation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from pyre.diagnostics import Error
from pyre.ir import Affine, Block, Op, Value, Variable, i32, index
from pyre_codegen.contractions.products import Contraction
from pyre_codegen.indexing import bounds, delinearize, substitute
from pyre_codegen.kernel import Access, Index, Load, Loops, Reduce, Store
from pyre_spirv.codegen.buffers import Buffer
from pyre_spirv.codegen.scalars import compare, compute, held, literal
from pyre_spirv.codegen.shader import Shader, Values
from pyre_spirv.dialect.types import Member, StructType
from pyre_std.dialects import arith, scf

Point = tuple[Affine, ...]


class Body:
    """`values` has the shader's value for each of the kernel's. A point is in terms of the shader's own counters."""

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
                value = self._compound(atom.kind, lhs, rhs, natural=bounds(atom.lhs, self._extents)[0] >= 0)
            depth = max((v.position for v in Affine(0, {atom: 1}).variables() if v.kind == "d"), default=-1)
            terms.append((depth, value if factor == 1 else s.op("IMul", value, factor)))
        values = [value for _, value in sorted(terms, key=lambda term: term[0])]
        total, *rest = values + [s.constant(expression.constant)] * bool(expression.constant or not values)
        for value in rest:
            total = s.op("IAdd", total, value)
        return total

    def _compound(self, kind: str, lhs: Value, rhs: Value, *, natural: bool) -> Value:
        op = self.shader.op
        if kind == "*":
            return op("IMul", lhs, rhs)
        if kind == "ceildiv":
            lhs = op("IAdd", lhs, op("ISub", rhs, 1))
        if natural:
            return op("UMod" if kind == "mod" else "UDiv", lhs, rhs)
        sign = op("ShiftRightArithmetic", lhs, 31)  # floor(x / c) is ~(~x / c) for x < 0
        quotient = op("BitwiseXor", op("UDiv", op("BitwiseXor", lhs, sign), rhs), sign)
        return op("ISub", lhs, op("IMul", quotient, rhs)) if kind == "mod" else quotient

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
            case scf.For():
                return self._for(op, point)
            case scf.While():

                def test(values: Values) -> tuple[Value, Values]:
                    condition, *passed = self.block(op.before.block, point, values)
                    return condition, passed

                return s.repeat(self.of(op.inits), test, lambda values: self.block(op.after.block, point, values))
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

    def _for(self, op: scf.For, point: Point) -> Values:
        s, type, (start, stop, step, *inits) = self.shader, op.step.type, self.of(op.operands)
        less = "ult" if op.unsigned else "slt"

        def advance(values: Values) -> Values:
            i, _, *carried = values
            more = compare(s, "ult", step, compute(s, "arith.subi", type, type, stop, i))  # `i + step` may overflow
            return [
                compute(s, "arith.addi", type, type, i, step),
                more,
                *self.block(op.body.block, point, [i, *carried]),
            ]

        enters = s.op("LogicalAnd", compare(s, less, start, stop), compare(s, less, s.constant(0, step.type), step))
        return s.repeat([start, enters, *inits], lambda values: (values[1], values), advance)[2:]


def _may_fuse(op: Op) -> bool:
    """Whether it is the product or the sum in a sum of products, which a driver may do in one step."""
    parent = op.parent
    if op.name not in ("arith.mulf", "arith.addf") or not isinstance(parent, Reduce) or not parent.combiners:
        return False
    return any(op in (each.add, each.product) for each in Contraction.all(parent))
