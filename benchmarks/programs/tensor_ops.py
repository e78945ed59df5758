"""StableHLO programs of any length, for timing the compiler."""


class Function:
    """The text of a StableHLO function, op by op."""

    def __init__(self) -> None:
        self.arguments: list[str] = []
        self.lines: list[str] = []

    def argument(self, type: str) -> str:
        name = f"%a{len(self.arguments)}"
        self.arguments.append(f"{name}: {type}")
        return name

    def op(self, text: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = stablehlo.{text}\n")
        return name

    def returning(self, value: str, type: str) -> str:
        body = "".join(self.lines)
        return f"func.func @main({', '.join(self.arguments)}) -> {type} {{\n{body}  return {value} : {type}\n}}\n"


def tensor(*shape: int) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


def layers(count: int) -> str:
    """Dense layers, each with a bias, an activation and a normalization. No two have the same shapes."""
    f, rows, width = Function(), 8, 16
    x, zero = f.argument(tensor(rows, width)), f.op(f"constant dense<0.0> : {tensor()}")
    for i in range(count):
        before, width = width, 16 + i % 61 + 64 * (i % 2) * (1 + i // 122)
        out, weights = tensor(rows, width), tensor(before, width)
        signature = f"({tensor(rows, before)}, {weights}) -> {out}"
        x = f.op(f"dot_general {x}, {f.argument(weights)}, contracting_dims = [1] x [0] : {signature}")
        bias = f.op(f"broadcast_in_dim {f.argument(tensor(width))}, dims = [1] : ({tensor(width)}) -> {out}")
        x = f.op(f"add {x}, {bias} : {out}")
        x = f.op(f"abs {x} : {out}")
        signature = f"({out}, {tensor()}) -> {tensor(rows)}"
        total = f.op(f"reduce({x} init: {zero}) applies stablehlo.add across dimensions = [1] : {signature}")
        total = f.op(f"broadcast_in_dim {total}, dims = [0] : ({tensor(rows)}) -> {out}")
        x = f.op(f"divide {x}, {total} : {out}")
    return f.returning(x, tensor(rows, width))


def live_buffers(count: int) -> str:
    """A chain of products, and then one back that reads them all, as a training step keeps its activations."""
    f, type = Function(), tensor(16, 16)
    x = f.argument(type)

    def product(lhs: str, rhs: str) -> str:
        return f.op(f"dot_general {lhs}, {rhs}, contracting_dims = [1] x [0] : ({type}, {type}) -> {type}")

    kept = [x]
    for _ in range(count):
        kept.append(product(kept[-1], x))
    for activation in reversed(kept):
        x = product(x, activation)
    return f.returning(x, type)


def elementwise(count: int) -> str:
    """One long chain, in which each value is read twice."""
    f, type = Function(), tensor(64, 64)
    values = [f.argument(type), f.argument(type)]
    for i in range(count):
        values.append(f.op(f"{('add', 'multiply', 'subtract')[i % 3]} {values[-1]}, {values[-2]} : {type}"))
    return f.returning(values[-1], type)
