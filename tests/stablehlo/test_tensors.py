"""The tensor builder against numpy. Each program is built with symbolic sizes, and with numbers in their place."""

import numpy as np
import pytest
from numpy import s_

import pyre
from common import symbolic_executable
from pyre_stablehlo import tensors as t

SIZES = [{"m": 3, "n": 7}, {"m": 1, "n": 1}, {"m": 5, "n": 2}, {"m": 0, "n": 4}, {"m": 2, "n": 0}]


def built(function, *arguments, equal_sizes=False):
    """An argument is its element type and its shape."""
    module = t.ModuleBuilder("model")
    main = module.function(equal_sizes=equal_sizes)
    results = function(*(main.argument(f"x{i}", element, shape) for i, (element, *shape) in enumerate(arguments)))
    main.returns(results if isinstance(results, list | tuple) else [results])
    return module.finish()


def at(argument, sizes):
    return argument[0], *(sizes.get(size, size) for size in argument[1:])


def sample(element, *shape, random):
    """Small whole numbers, so that sums are exact and there are ties."""
    return random.integers(0 if element in ("bool", "uint8") else -4, 2 if element == "bool" else 5, shape).astype(
        element
    )


def convolved(x, w, stride, edges, dilation, groups):
    x, span = np.pad(x, [(0, 0), (0, 0), edges]), (w.shape[2] - 1) * dilation + 1
    result = np.zeros([len(x), len(w), max((x.shape[2] - span) // stride + 1, 0)], x.dtype)
    for o, i in np.ndindex(result.shape[1:]):
        first = o // (len(w) // groups) * w.shape[1]
        result[:, o, i] = (x[:, first : first + w.shape[1], i * stride : i * stride + span : dilation] * w[o]).sum(
            (1, 2)
        )
    return result


def convolved_back(x, w, stride, dilation, groups):
    result = np.zeros(
        [len(x), w.shape[1] * groups, (x.shape[2] - 1) * stride + (w.shape[2] - 1) * dilation + 1], x.dtype
    )
    for c, i, k in np.ndindex(len(w), x.shape[2], w.shape[2]):
        first = c // (len(w) // groups) * w.shape[1]
        result[:, first : first + w.shape[1], i * stride + k * dilation] += x[:, c, i, None] * w[c, :, k]
    return result


def changed(x, index, new, combine=None):
    x = x.copy()
    combine.at(x, index, new) if combine else x.__setitem__(index, new)
    return x


def pooled(x):
    x = np.pad(x, [(0, 0), (1, 1)], constant_values=-np.inf)
    return np.stack([x[:, i : i + 3].max(1) for i in range(0, x.shape[1] - 2, 2)], 1)


def sorted_with_positions(x, axis, sign=1):
    order = np.argsort(sign * x, axis, kind="stable")
    return np.take_along_axis(x, order, axis), order


def running(x):
    state, outputs = t.scan(lambda state, row: ([new := state[0] * 2 + row[0]], [new]), [x.sum(0)], [x], reverse=True)
    return [*state, *outputs]


def running_in_numpy(x):
    state, outputs = x.sum(0), np.zeros_like(x)
    for i in reversed(range(len(x))):
        outputs[i] = state = state * 2 + x[i]
    return state, outputs


F, I, B = ("float32", "m", "n"), ("int32", "m", "n"), ("bool", "m", "n")  # noqa: E741
ROW, AT, SCALAR = ("float32", "n"), ("int64", "m"), ("int32",)
SLICES = s_[1:], s_[:-1], s_[-3:5], s_[::2], s_[::-1], s_[5:0:-2], s_[-1 : -(2**63) : -1], s_[2 : 2**63 - 1]


def alike(function, *arguments, least=0):
    return function, function, arguments, least


def case(function, reference, *arguments, least=0):
    return function, reference, arguments, least


CASES = {
    "broadcast": alike(lambda x, row: (2 - x) * row + row[None] / 4, F, ROW),
    "compare": alike(lambda x, row: (x < row) ^ (x >= 1) | ~(row != x), F, ROW),
    "floor division": alike(lambda x, y: [x // (y | 1), x % (y | 1), x // -3, x % 3], I, I),
    "float division": alike(lambda x, row: [x // (row + 0.5), x % (row + 0.5)], F, ROW),
    "math": case(
        lambda x: [x.tanh(), x.asinh(), (x / 3).trunc(), x.clip(-1, 2), x.sign(), (1 / x).isfinite()],
        lambda x: [np.tanh(x), np.arcsinh(x), np.trunc(x / 3), x.clip(-1, 2), np.sign(x), x != 0],
        F,
    ),
    "cast": alike(lambda x: [x.astype("int8"), x.astype("bool"), x.view("int32")], F),
    "sizes as numbers": alike(lambda x: x * x.shape[0] + x.size, I),
    "sums": alike(lambda x: [x.sum(), x.sum(-1, keepdims=True), x.any(0), x.all((0, 1)), x.sum(())], I),
    "extremes": alike(
        lambda x, y: [(x - 9).max(1), (x + 9).min(), (y - 9).max(0), x.mean(0), y.prod(0)], F, I, least=1
    ),
    "argmax": case(lambda x: [t.argmax(x, 1), t.argmin(x, 0)], lambda x: [x.argmax(1), x.argmin(0)], F, least=1),
    "cumulative": case(
        lambda x: [t.cumulative(x, "sum", 1), t.cumulative(x, "max", 0, reverse=True)],
        lambda x: [x.cumsum(1), np.maximum.accumulate(x[::-1])[::-1]],
        F,
    ),
    "reshape": alike(lambda x: [x.reshape([-1]), x[:, None].squeeze(1), x.reshape([-1, x.shape[0]])], F, least=1),
    "slices": alike(lambda x: [x[..., index] for index in SLICES], F),
    "elements": alike(lambda x: [x[0], x[-1, ::2], x[None, ..., -1]], F, least=1),
    "put": case(
        lambda x: [x.put(s_[:, index], -x[:, index] * 2) for index in SLICES],
        lambda x: [changed(x, s_[:, index], -x[:, index] * 2) for index in SLICES],
        F,
    ),
    "computed starts": case(
        lambda x, k: [x[k, ::2], x.put(s_[:, k], 9), x.box([0, k], [x.shape[0], 1])],
        lambda x, k: [
            x[k.clip(0, len(x) - 1), ::2],
            changed(x, s_[:, (j := k.clip(0, x.shape[1] - 1))], 9),
            x[:, j, None],
        ],
        F,
        SCALAR,
        least=1,
    ),
    "join": case(
        lambda x, row: [t.concatenate([x, row[None], x]), t.stack([x, -x], -1), t.tile(row, [2, 3])],
        lambda x, row: [np.concatenate([x, row[None], x]), np.stack([x, -x], -1), np.tile(row, [2, 3])],
        F,
        ROW,
    ),
    "split": case(lambda x: t.split(x, [1, x.shape[1] - 1], 1), lambda x: np.split(x, [1], 1), F, least=1),
    "arange": case(
        lambda x: [t.arange(x.shape[0], like=x), t.arange(x.shape[0], -2, -3, like=x, dtype="float32")],
        lambda x: [np.arange(len(x)), np.arange(len(x), -2, -3)],
        ROW,
    ),
    "pad": case(
        lambda x: t.pad(x, [(1, x.shape[0])], 7), lambda x: np.pad(x, [(0, 0), (1, len(x))], constant_values=7), F
    ),
    "pad modes": case(
        lambda x: [t.pad(x, [(2, 0), (3, 4)], mode=mode) for mode in ("edge", "reflect", "wrap")],
        lambda x: [np.pad(x, [(2, 0), (3, 4)], mode) for mode in ("edge", "reflect", "wrap")],
        F,
        least=1,
    ),
    "matmul": alike(
        lambda x, w, row: [x @ w, row @ w, x @ row, row @ row, x[:, None, None] @ w[None]],
        F,
        ("float32", 2, "n", 3),
        ROW,
    ),
    "wide sums": case(
        lambda a, b: t.matmul(a * 50, b * 30, dtype="int32"),
        lambda a, b: (a * 50).astype(int) @ (b * 30),
        ("uint8", "m", "n"),
        ("int8", "n", 3),
    ),
    "einsum": case(
        lambda x, y: [t.einsum("ij,...jj,kj->k...i", x, y, x), t.einsum("ba", x), t.einsum("ij,bkl->lb", x, y)],
        lambda x, y: [np.einsum("ij,...jj,kj->k...i", x, y, x), x.T, np.einsum("ij,bkl->lb", x, y)],
        F,
        ("float32", 2, "n", "n"),
    ),
    "conv": case(
        lambda x, w: [
            t.conv(x, w, strides=[2], padding=[(3, 1)], dilations=[2], groups=2),
            t.conv(x, w, padding=[(x.shape[2] % 2, 2)], groups=2),
        ],
        lambda x, w: [convolved(x, w, 2, (3, 1), 2, 2), convolved(x, w, 1, (x.shape[2] % 2, 2), 1, 2)],
        ("float32", "m", 4, "n"),
        ("float32", 6, 2, 3),
    ),
    "conv_transpose": case(
        lambda x, w: t.conv_transpose(x, w, strides=[3], padding=[(1, -1)], dilations=[2], groups=2),
        lambda x, w: np.pad(convolved_back(x, w, 3, 2, 2)[..., 1:], [(0, 0), (0, 0), (0, 1)]),
        ("float32", "m", 4, "n"),
        ("float32", 4, 3, 2),
        least=1,
    ),
    "pool": case(
        lambda x: t.pool(x - 9, "max", [3], strides=[2], padding=[(1, 1)]), lambda x: pooled(x - 9), F, least=1
    ),
    "take": case(
        lambda x, at: [t.take(x, at, 1), t.take(x, at[:, None], 0), t.gather(x, [at[:, None], at], [1, 0])],
        lambda x, at: [
            x.take(at, 1, mode="clip"),
            x.take(at[:, None], 0, mode="clip"),
            x[at.clip(0, len(x) - 1), at[:, None].clip(0, x.shape[1] - 1)],
        ],
        F,
        AT,
        least=1,
    ),
    "along an axis": case(
        lambda x, at: [
            t.take_along_axis(x, at[:1] % x.shape[1], 1),
            t.scatter_along_axis(x, at % x.shape[0], x, 0, combine=lambda old, new: old + new),
        ],
        lambda x, at: [
            np.take_along_axis(x[:1], at[:1] % x.shape[1], 1),
            changed(x, (at % len(x), np.arange(x.shape[1])), x, np.add),
        ],
        F,
        I,
        least=1,
    ),
    "scatter": case(
        lambda x, at: t.scatter(x, [at], [1], at.astype("float32"), 1),
        lambda x, at: changed(x, s_[:, (inside := at[(at >= 0) & (at < x.shape[1])])], inside),
        F,
        AT,
        least=1,
    ),
    "sort": case(
        lambda x: [*t.sort(x, 0), *t.sort(x, descending=True)],
        lambda x: [*sorted_with_positions(x, 0), *sorted_with_positions(x, 1, -1)],
        F,
    ),
    "top_k": case(
        lambda x, y: [*t.top_k(x, 1, 0), *t.top_k(y, (y.shape[1] + 1) // 2, largest=False)],
        lambda x, y: [
            *(each[:1] for each in sorted_with_positions(x, 0, -1)),
            *(each[:, : (y.shape[1] + 1) // 2] for each in sorted_with_positions(y, 1)),
        ],
        F,
        I,
        least=1,
    ),
    "cond": case(
        lambda x, k: t.cond(k > 0, lambda: [x * 2], lambda: [-x]), lambda x, k: x * 2 if k > 0 else -x, F, SCALAR
    ),
    "repeat": case(
        lambda x: t.repeat(x.shape[0], lambda k, total: [total + x[k]], x.sum(0)), lambda x: 2 * x.sum(0), F
    ),
    "scan": case(running, running_in_numpy, F),
    "nonzero": case(t.nonzero, np.nonzero, B),
    "size from data": case(lambda k: t.arange(t.as_size(abs(k)), like=k), lambda k: np.arange(abs(k)), SCALAR),
    "uneven branches": case(
        lambda x, k: t.cond(k > 0, lambda: [x[1:]], lambda: [x])[0] + 1, lambda x, k: x[int(k > 0) :] + 1, F, SCALAR
    ),
    "growing": case(
        lambda row: t.repeat(3, lambda k, now: [t.concatenate([now * 2, row])], row, grows=True),
        lambda row: np.concatenate([row * 8, row * 4, row * 2, row]),
        ROW,
    ),
}


def check(executable, name, sizes):
    _, reference, arguments, _ = CASES[name]
    random = np.random.default_rng(list(sizes.values()))
    inputs = [sample(*at(argument, sizes), random=random) for argument in arguments]
    wanted = reference(*inputs)
    wanted = wanted if isinstance(wanted, list | tuple) else [wanted]
    for found, expected in zip(executable.run("main", inputs), wanted, strict=True):
        assert found.shape == np.shape(expected), sizes
        np.testing.assert_allclose(found, expected, 1e-6, err_msg=str(sizes))


def sizes_for(name):
    return [sizes for sizes in SIZES if min(sizes.values()) >= CASES[name][3]]


@pytest.mark.parametrize("name", CASES)
def test_static_sizes(name):
    function, _, arguments, _ = CASES[name]
    for sizes in sizes_for(name):
        module = built(function, *(at(argument, sizes) for argument in arguments))
        check(pyre.compile(module, "interpreter", cache=False), name, sizes)


@pytest.mark.parametrize("target", ["interpreter", "x86"])
@pytest.mark.parametrize("name", CASES)
def test_symbolic_sizes(name, target, runnable):
    runnable(target)
    function, _, arguments, _ = CASES[name]
    module = built(function, *arguments)
    executable = symbolic_executable(pyre.parse(str(module)) if target == "interpreter" else module, target)
    for sizes in sizes_for(name):
        check(executable, name, sizes)


@pytest.fixture(params=["interpreter", "x86"])
def compiled(request, runnable):
    runnable(request.param)
    return lambda module, **options: symbolic_executable(module, request.param, **options)


def test_a_front_end_says_whether_a_symbolic_size_may_stretch(compiled):
    three, one = np.float32([1, 2, 3]), np.float32([5])
    loose, strict = (compiled(built(lambda a, b: a + b, ROW, ("float32", "m"), equal_sizes=e)) for e in (False, True))
    assert loose(three, one).tolist() == loose(one, three).tolist() == [6, 7, 8]
    assert strict(three, three).tolist() == [2, 4, 6]
    for executable, other in ((loose, three[:2]), (strict, one)):
        with pytest.raises(pyre.Error):
            executable(three, other)


def test_arithmetic_on_shapes_is_known_at_once():
    def flattened(x):
        shape = t.constant(x.build, x.shape, "int64")
        rows = t.take(shape, t.constant(x.build, [0, 1], "int64")).prod(keepdims=True)
        wanted = t.concatenate([rows * 2, shape[-1:] // 2])
        assert wanted.known.tolist() == [2 * x.shape[0] * x.shape[1], 3]
        assert t.as_size(wanted[1]) == 3
        return x.reshape(wanted.known)

    assert pyre.compile(built(flattened, (*F, 6)), "interpreter")(np.ones((2, 5, 6), "float32")).shape == (20, 3)


def test_nans_count_as_the_greatest(compiled):
    x = np.float32([1, -np.nan, 0, -0.0, np.inf, np.nan, -2])
    module = built(lambda x: [t.sort(x)[1], t.top_k(x, 6)[1], t.top_k(x, 6, largest=False)[1], t.argmax(x, 0)], ROW)
    found = [each.tolist() for each in compiled(module)(x)]
    assert found == [[6, 2, 3, 0, 4, 1, 5], [1, 5, 4, 0, 2, 3], [6, 2, 3, 0, 4, 1], 1]


def test_names_ranges_weights_and_state(compiled):
    table = np.arange(12, dtype="float32").reshape(6, 2)
    module = t.ModuleBuilder("folder/net.model")
    total, main = module.variable("total", np.zeros(2, "float32")), module.function()
    ids = main.argument("ids", "int64", [main.size("2 * length", least=1, most=4)])
    with main.node("lookup", "Gather"):
        rows = t.take(weights := main.weight("table", table), t.positions(ids, 6))
    main.store(total, now := main.load(total) + rows.sum(0))
    main.returns({"total": now})
    assert np.shares_memory(weights.known, table)
    executable = compiled(built := module.finish())
    assert str(pyre.parse(str(built))) == str(built)
    assert executable.names["main"] == {"inputs": {"ids": 0}, "results": {"total": 0}}
    assert [executable(np.array(ids)).tolist() for ids in ([1, -1], [0])] == [[12, 14], [12, 15]]
    with pytest.raises(pyre.Error, match=r"2 \* length must be at most 4, not 5"):
        executable(np.zeros(5, "int64"))
    with pytest.raises(pyre.Error, match="an index is out of range") as caught:
        executable(np.array([6]))
    assert "net.model: lookup (Gather)" in str(caught.value)


def test_a_dimension_may_be_a_formula(compiled):
    module = t.ModuleBuilder()
    main = module.function()
    x = main.argument(None, "int32", ["n"])
    main.returns([main.argument("y", "int32", [x.shape[0] + 1])[1:] + x])
    executable = compiled(module.finish())
    assert executable(np.int32([1, 2]), np.int32([3, 4, 5])).tolist() == [5, 7]
    with pytest.raises(pyre.Error, match="dimension 0 of y must be 3, not 2"):
        executable(np.int32([1, 2]), np.int32([3, 4]))


def test_random_numbers(compiled):
    def drawn(x):
        one, key = t.constant(x.build, 1, "float32"), t.random_key(x.build)
        return [
            t.uniform(key, x.shape, one, 3),
            t.uniform(key, x.shape, one, 3),
            t.normal(t.random_key(x.build), x.shape, 5, one),
        ]

    executable, x = compiled(built(drawn, ROW), seed=1), np.zeros(4000, "float32")
    first, same, normal = executable(x)
    assert (first == same).all()
    assert (first != executable(x)[0]).any()
    np.testing.assert_allclose([first.min(), first.max(), normal.mean(), normal.std()], [1, 3, 5, 1], atol=0.06)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sum(2), "a tensor of rank 2 has no axis 2"),
        (lambda x: x + x.transposed, "cannot broadcast the sizes 2 and 3"),
        (lambda x: x.reshape([-1, 4]), "cannot make the 4 elements"),
        (lambda x: x[2], "the index 2 is out of range"),
        (lambda x: x * 0.5, "0.5 is not a number of type i32"),
        (lambda x: x @ x, "stablehlo.dot_general"),
        (lambda x: x.exp(), "stablehlo.exponential"),
        (lambda x: t.einsum("i->i", x), "does not name the dimensions"),
        (lambda x: t.conv(x, x[0]), "cannot convolve"),
    ],
)
def test_an_error_names_the_node(function, message):
    def located(x):
        with x.build.node("first\x1b", "Op"):
            return function(x)

    with pytest.raises(pyre.Error, match=rf"^model: first\\x1b \(Op\): error: .*{message}"):
        built(located, ("int32", 2, 3))


def test_what_is_built_twice_is_there_once():
    def twice(x):
        first, second = (t.take(x, t.positions(t.nonzero(x > 0)[0], x.size)) for _ in range(2))
        assert first.value is second.value
        return first

    module = built(twice, ("float32", "n"))
    assert [op.name for op in module.walk()].count("cf.assert") == 1
    assert symbolic_executable(module)(np.float32([1, -2, 3])).tolist() == [1, 3]


def test_a_transposed_convolution_with_a_stride_refuses_an_empty_input():
    run = symbolic_executable(
        built(lambda x, w: t.conv_transpose(x, w, strides=[2]), ("f4", 1, 1, "n"), ("f4", 1, 1, 2))
    )
    with pytest.raises(pyre.Error, match="an input that is not empty"):
        run(np.ones((1, 1, 0), "f4"), np.ones((1, 1, 2), "f4"))
