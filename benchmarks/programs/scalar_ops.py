"""A func, arith and scf module of any length, for timing the parser, the printer and the rewriter.

About one op in four can be removed: constant expressions, identities, repeated expressions and dead values.
The rest reach the result, so a pass cannot win by deleting everything.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

OPS_PER_FUNCTION = 500
MAX_DEPTH = 2
BINARY = {"i32": ("addi", "subi", "muli", "xori", "ori", "andi"), "f32": ("addf", "subf", "mulf")}
ACCUMULATE = {"i32": "addi", "f32": "addf"}
IDENTITIES = (("addi", 0), ("subi", 0), ("muli", 1), ("ori", 0))


class Function:
    """One function's text. `live[type]` holds the visible values; the last is the running result."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.lines: list[str] = []
        self.ops = 0
        self.depth = 0
        self.live = {"i32": ["%a", "%b"], "f32": ["%x"]}

    def line(self, text: str) -> None:
        self.lines.append("  " * (self.depth + 2) + text)

    def op(self, text: str) -> None:
        self.ops += 1
        self.line(text)

    def value(self, text: str) -> str:
        name = f"%v{self.ops}"
        self.op(f"{name} = {text}")
        return name

    def constant(self, literal: float, type: str) -> str:
        return self.value(f"arith.constant {literal} : {type}")

    def binary(self, name: str, lhs: str, rhs: str, type: str) -> str:
        return self.value(f"arith.{name} {lhs}, {rhs} : {type}")

    def pick(self, type: str) -> str:
        return self.rng.choice(self.live[type][-12:])

    def keep(self, value: str, type: str) -> None:
        """Add `value` to the running result, which makes it live."""
        self.live[type].append(self.binary(ACCUMULATE[type], self.live[type][-1], value, type))

    def expression(self, type: str) -> tuple[str, str, str, str]:
        lhs, rhs = self.pick(type), self.rng.choice(("%a", "%b")) if type == "i32" else "%x"
        return self.rng.choice(BINARY[type]), lhs, rhs, type

    @contextmanager
    def region(self, type: str, *arguments: str) -> Iterator[None]:
        outer = self.live
        self.live = {key: values[-12:] for key, values in outer.items()}
        self.live[type].extend(arguments)
        self.depth += 1
        yield
        self.op(f"scf.yield {self.live[type][-1]} : {type}")
        self.depth -= 1
        self.live = outer

    def plain(self, type: str) -> None:
        self.keep(self.binary(*self.expression(type)), type)

    def dead(self, type: str) -> None:
        self.binary(*self.expression(type))

    def repeated(self, type: str) -> None:
        expression = self.expression(type)
        for _ in range(2):
            self.keep(self.binary(*expression), type)

    def foldable(self, type: str) -> None:
        literals = [self.rng.randint(2, 99) for _ in range(2)]
        lhs, rhs = (self.constant(n if type == "i32" else n / 4, type) for n in literals)
        self.keep(self.binary(self.rng.choice(BINARY[type][:3]), lhs, rhs, type), type)

    def identity(self, _: str) -> None:
        name, unit = self.rng.choice(IDENTITIES)
        self.keep(self.binary(name, self.pick("i32"), self.constant(unit, "i32"), "i32"), "i32")

    def condition(self) -> str:
        predicate = self.rng.choice(("slt", "sge", "ne", "ult"))
        return self.value(f"arith.cmpi {predicate}, {self.live['i32'][-1]}, %a : i32")

    def select(self, type: str) -> None:
        condition, lhs, rhs = self.condition(), self.pick(type), self.pick(type)
        self.keep(self.value(f"arith.select {condition}, {lhs}, {rhs} : {type}"), type)

    def loop(self, type: str) -> None:
        zero, one = self.constant(0, "index"), self.constant(1, "index")
        index, carried = f"%i{self.ops}", f"%acc{self.ops}"
        result = self.value(
            f"scf.for {index} = {zero} to %n step {one} iter_args({carried} = {self.live[type][-1]}) -> ({type}) {{"
        )
        with self.region(type, carried):
            counter = self.value(f"arith.index_cast {index} : index to i32")
            self.keep(counter if type == "i32" else self.value(f"arith.sitofp {counter} : i32 to f32"), type)
            self.statements(4, type)
        self.line("}")
        self.live[type].append(result)

    def branch(self, type: str) -> None:
        result = self.value(f"scf.if {self.condition()} -> ({type}) {{")
        for closing in ("} else {", "}"):
            with self.region(type):
                self.plain(type)
                self.statements(2, type)
            self.line(closing)
        self.live[type].append(result)

    def statements(self, count: int, type: str) -> None:
        weights: dict[Callable[[str], None], int]
        weights = {self.plain: 10, self.repeated: 3, self.foldable: 3, self.dead: 1}
        if type == "i32" or self.depth == 0:
            weights |= {self.identity: 2, self.select: 2}
        if self.depth < MAX_DEPTH:
            weights |= {self.loop: 1, self.branch: 1}
        for emit in self.rng.choices(list(weights), list(weights.values()), k=count):
            emit(type)


def scalar_ops(ops: int) -> str:
    rng = random.Random(0)
    lines = ["module {"]
    total = count = 0
    while total < ops:
        function = Function(rng)
        while function.ops < min(OPS_PER_FUNCTION, ops - total) - 2:
            function.statements(1, rng.choice(("i32", "i32", "f32")))
        function.op(f"func.return {function.live['i32'][-1]}, {function.live['f32'][-1]} : i32, f32")
        lines.append(f"  func.func @f{count}(%a: i32, %b: i32, %x: f32, %n: index) -> (i32, f32) {{")
        lines += [*function.lines, "  }"]
        total += function.ops + 1
        count += 1
    return "\n".join([*lines, "}"])
