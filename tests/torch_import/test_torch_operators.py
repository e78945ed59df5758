"""Each family of rules, against PyTorch. One program has many operators, since an export takes a while."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

import pyre
from pyre_stablehlo.tensors import ModuleBuilder
from pyre_torch.decompositions import decompositions
from pyre_torch.graphs import convert
from pyre_torch.sizes import Dims, argument
from torch_programs import assert_matches_pytorch, assert_same, exported, numbers

IMAGE, MATRIX, INDEX = numbers(2, 4, 7, 6), numbers(5, 6), torch.tensor([4, 0, 4, 2])
WEIGHT, GRID = numbers(4, 2, 3, 2), numbers(2, 3, 5, 2)


def elementwise(x):
    whole = (x * 9).long()
    return [
        *(x.add(whole, alpha=2), 2 - x, x // 0.3, x % -0.7, x.fmod(0.7), x**3, 2**x, x.round(decimals=1), *x.frexp()),
        *(whole / 4, whole // -4, whole % -4, whole.div(4, rounding_mode="trunc"), whole.gcd(whole[0]), whole << 2),
        *(whole > 0.5, (x > 0) + (x < 1), whole.byte() + whole.char(), x.double() * x, x.signbit(), whole.sin()),
        torch.view_as_real(torch.ldexp(torch.complex(x, x * 2), whole % 4)),
        *(functional.gelu(x), functional.gelu(x, approximate="tanh"), functional.elu(x, 2), x.clamp(x[0], x[1])),
        *(torch.i0(x * 8).log(), torch.special.erfcx(x.abs() * 9), torch.special.ndtri((x * 6).sigmoid() / 2)),
    ]


def shapes(x):
    written = x.clone()
    written[1::2, -2] = 7
    written.diagonal(1).mul_(2)
    return [
        *(
            written,
            x[-3:, ::2],
            x.T.flip(0),
            x.unfold(1, 3, 2),
            x.roll(2, 0),
            x.repeat(2, 1, 2),
            x.tril(),
            *x.chunk(4, 1),
        ),
        *(x.T.as_strided((2, 3), (7, 2), 1), x.view(torch.int16), x.view(torch.complex64), torch.cat([x, x.long()])),
        *(functional.pad(x[None], (2, -1, 1, 1), mode) for mode in ("constant", "reflect", "replicate")),
    ]


def indexing(x, at):
    wide = at[:, None].expand(4, 6)
    return [
        *(x[at - 5], x[at[:, None], at], x.gather(0, wide), x.index_add(0, at, x[:4], alpha=2), x.take(at)),
        *(x.index_put((at,), x[0], True), x.masked_scatter(x > 0, x), x.scatter(0, wide, 3.0)),
        *(x.scatter_reduce(0, wide, x, how, include_self=False) for how in ("sum", "prod", "mean", "amax")),
        *(functional.embedding_bag(at, x, torch.tensor([0, 3, 3]), mode=mode) for mode in ("sum", "mean", "max")),
    ]


def reductions(x):
    gaps = x.where(x < 1, math.nan)
    return [
        *(x.sum(), x.prod(1), x.mean((0, 1), True), *x.max(1), x.argmin(), x.var(0), x.norm(3, 1), (x > 0).sum(0)),
        *(x.cumsum(1), *gaps.cummax(1), x.logcumsumexp(0), x[0, 0].sum(0), torch.pdist(x), torch.cdist(x, x[1:], 1)),
        *(*x.sort(0, True), *x.topk(2), *x.kthvalue(2), *gaps.median(1), *gaps.nanmedian(1), x.round().mode()[0]),
        *(torch.searchsorted(x.sort()[0], x, right=True), torch.bucketize(x, x[0].sort()[0]), x.histc(4)),
    ]


def layers(x, w):
    gain = w.flatten()[:4]
    return [
        *(functional.conv2d(x, w, gain, 2, 1, (1, 2), 2), functional.conv_transpose2d(x, w, None, 2, 1, 1, 2)),
        *(functional.layer_norm(x, [7, 6]), functional.group_norm(x, 2, gain, gain), functional.rms_norm(x, [6])),
        *(functional.batch_norm(x, None, None, gain, gain, True), x.softmax(1), x.log_softmax(-1)),
        functional.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        functional.scaled_dot_product_attention(x, x, x, x[0, 0, :, :1] > x[0, 1, :, 0]),
    ]


def pools(x):
    return [
        *functional.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        *functional.adaptive_max_pool2d(x, (3, 4), True),
        *(functional.max_pool2d(x, (3, 2), (2, 3), 1, (2, 1)), functional.max_pool2d(x, 5, 1, 2)),
        functional.max_pool3d(x, 2, (1, 2, 3), ceil_mode=True),
        functional.avg_pool2d(x, 3, 2, 1, True, False),
        functional.avg_pool3d(x, 2),
        functional.adaptive_avg_pool2d(x, (3, 2)),
    ]


def resizing(x):
    return [
        *(functional.interpolate(x, (5, 12), mode=mode) for mode in ("nearest", "nearest-exact", "bicubic")),
        *(functional.interpolate(x, (3, 9), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")),
        functional.interpolate(x, scale_factor=1.7, mode="bilinear"),
        functional.interpolate(x, (9, 4), mode="bilinear", align_corners=True),
    ]


def sampling(x, grid):
    kinds = ("bilinear", "zeros", False), ("bilinear", "reflection", True), ("nearest", "border", False)
    return [functional.grid_sample(x, grid, *kind) for kind in (*kinds, ("bicubic", "reflection", False))]


def signals(x):
    spectrum = torch.fft.rfft2(x, norm="ortho")
    return [spectrum, torch.fft.irfft(spectrum, 5), torch.fft.ifft(x, dim=0).angle().cos(), torch.hamming_window(5)]


def conversions(x):
    imaginary = torch.complex(x * 0, x.round())
    return [imaginary.bool(), imaginary.any(1), (x * 9).byte(), x.to(torch.float8_e4m3fn).float(), (x / 8).half() * 7e4]


def solvers(x):
    a, linalg = x @ x.T + torch.eye(5), torch.linalg
    return [
        linalg.cholesky(a),
        linalg.solve(a, x),
        linalg.inv(a),
        *linalg.slogdet(-a),
        linalg.svdvals(x),
        *linalg.qr(x),
    ]


PROGRAMS = {
    elementwise: [MATRIX],
    shapes: [MATRIX],
    indexing: [MATRIX, INDEX],
    reductions: [MATRIX],
    layers: [IMAGE, WEIGHT],
    pools: [IMAGE],
    resizing: [IMAGE],
    sampling: [IMAGE, GRID],
    signals: [MATRIX],
    conversions: [MATRIX],
    solvers: [MATRIX],
}


@pytest.mark.parametrize("function", PROGRAMS)
def test_operators(function):
    assert_matches_pytorch(function, *PROGRAMS[function])


def lookups(x, at):
    bags = [functional.embedding_bag(at, x, torch.tensor([0, 3, 3]), mode=mode) for mode in ("sum", "mean", "max")]
    return [*bags, functional.embedding(at, x, 0, scale_grad_by_freq=True), torch.pdist(x), torch.cdist(x, x[1:], 3)]


@pytest.mark.parametrize("function", [layers, pools, resizing, sampling, lookups])
def test_gradients(function):
    def gradients(*inputs):
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        total = sum((y * torch.arange(y.numel()).cos().view(y.shape)).sum() for y in function(*inputs))
        return torch.autograd.grad(total, [x for x in inputs if x.requires_grad])

    inputs, builder = PROGRAMS.get(function, [MATRIX, INDEX]), ModuleBuilder()
    with torch._dispatch.python.enable_python_dispatcher():
        functionalized = torch._subclasses.functional_tensor.dispatch_functionalize(gradients)
        graph = make_fx(functionalized, decompositions(), "fake")(*inputs).graph
    main = builder.function(equal_sizes=True)
    main.returns(convert(graph, main, [argument(main, None, x, Dims({}, {})) for x in inputs]))
    assert_same(pyre.compile(builder.finish(), cache=False).run("main", inputs), gradients(*inputs), 1e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.complex64])
def test_other_types(dtype):
    def function(x):
        return x * 0.1 + 1, x @ x.T, x.sum(0), x.exp(), x.abs(), x + x.real.float(), x == 0

    assert_matches_pytorch(function, numbers(3, 40, dtype=dtype), tolerance=max(torch.finfo(dtype).eps * 8, 1e-5))


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(6, 4, 2, bidirectional=True, proj_size=3),
        lambda: nn.GRU(6, 4, batch_first=True),
        lambda: nn.RNN(6, 4, bias=False),
    ],
)
def test_recurrent_layers_are_loops(layer):
    assert_matches_pytorch(layer := layer().eval(), x := numbers(5, 2, 6))
    assert "stablehlo.while" in str(pyre.parse(exported(layer, x)))


@pytest.mark.parametrize("first", [False, True])
def test_the_fused_encoder_layer(first):
    layer = nn.TransformerEncoderLayer(6, 2, 8).requires_grad_(False)
    weights = [*layer.self_attn.parameters()]
    rest = [x for part in (layer.norm1, layer.norm2, layer.linear1, layer.linear2) for x in part.parameters()]

    def function(x, padding):
        return torch._transformer_encoder_layer_fwd(x, 6, 2, *weights, first, first, 1e-5, *rest, padding, 1)

    assert_matches_pytorch(function, numbers(2, 3, 6), torch.tensor([[False, False, True], [False] * 3]))


def test_random_numbers_have_their_distributions():
    def draws(x):
        return (
            *(torch.rand_like(x), torch.randn_like(x), torch.randint(3, 7, x.shape), torch.bernoulli(x / 4)),
            *(functional.dropout(x, 0.25), x.clone().exponential_(2), torch.randperm(len(x))),
            torch.multinomial(torch.tensor([1.0, 0, 3]), len(x), True),
        )

    executable = pyre.compile(exported(draws, x := torch.ones(20000)), seed=0)
    for got, again, want in zip(executable(x), executable(x), draws(x)):
        spread = want.double().std().item()
        assert (got != again).any()
        np.testing.assert_allclose([got.mean(), got.std()], [want.double().mean(), spread], atol=spread / 12)
