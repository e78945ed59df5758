"""`torch.compile(backend="pyre")` against eager."""

import copy
import ctypes
import gc
import os
import subprocess
import sys
import warnings
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import pyre
from pyre_torch import tracing
from pyre_torch.backend import regions


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """The executables that the test has made."""
    made, compile = [], pyre.compile
    monkeypatch.setattr(pyre, "compile", lambda *a, **k: made.append(compile(*a, **k)) or made[-1])
    torch.compiler.reset()
    torch.manual_seed(0)
    return made


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def compiled(function, dynamic=None, **options):
    return torch.compile(
        function, backend="pyre", fullgraph=True, dynamic=dynamic, options={"fallback": False} | options
    )


def takes_parameters(executable):
    return any(type.count >= 1 << 14 for type in executable.functions["main"].inputs if type.static)


def test_it_is_found_by_name_and_needs_no_compiler():
    code = "import torch; print(torch.compile(lambda x: x * 2 + 1, backend='pyre')(torch.ones(2)))"
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert done.stdout == "tensor([3., 3.])\n", done.stderr


def test_dynamic_shapes_compile_once_and_trace_once(compiles, no_grad, monkeypatch):
    model, traces = nn.Sequential(nn.Linear(8, 6), nn.LayerNorm(6), nn.Dropout(0.1)).eval(), []
    monkeypatch.setattr("pyre_torch.backend.aten_graph", lambda module: traces.append(1) or tracing.aten_graph(module))
    run = compiled(model, True)
    for shape in [(2, 2, 8), (5, 70, 8), (1, 2, 8)]:
        assert_close(run(x := torch.randn(shape)), model(x))
    assert len(compiles) == len(traces) == 1
    model[1].eps = 0.5
    assert_close(run(x), model(x))


def test_one_trace_serves_any_batch_and_any_image(compiles, no_grad):
    layers = nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(2)
    features, last = nn.Sequential(*layers).eval(), nn.Linear(4, 2)
    run = compiled(model := lambda x: last(features(x).mT.contiguous()), True)
    for shape in [(1, 3, 12, 12), (2, 3, 16, 19), (1, 3, 250, 140), (17, 3, 9, 9)]:
        assert_close(run(x := torch.randn(shape)), model(x))
    assert len(compiles) == 1


@torch.compiler.allow_in_graph
def squeezed(x):
    return x.squeeze()


ABOUT_THE_BATCH = {
    "squeezed": lambda x: x.squeeze().softmax(0),
    "squeezed out of sight": lambda x: squeezed(x).softmax(0),
    "asked for": lambda x: x + 1 if len(x) == 1 else x - 1,
    "sliced": lambda x: torch.cat([x[:2], x[1:], x[-2:]]),
    "broadcast": lambda x: x + torch.arange(3.0)[:, None],
    "assigned": lambda x: torch.zeros(3, 5).index_put((torch.arange(3),), x),
    "turned": lambda x: x.T.reshape(-1) * x.T.is_contiguous(),
}


@pytest.mark.parametrize("batches", [(1, 3), (3, 1)])
@pytest.mark.parametrize("kind", ABOUT_THE_BATCH)
def test_a_batch_of_one_keeps_its_meaning(kind, batches, no_grad):
    run = compiled(function := ABOUT_THE_BATCH[kind], True)
    for batch in batches:
        assert_close(run(x := torch.randn(batch, 5)), function(x))


def test_other_back_ends_are_traced_as_ever(no_grad):
    compiled(torch.sin, True)(torch.ones(1, 3))
    traces = []
    run = torch.compile(lambda x: x + 1, backend=lambda module, _: traces.append(1) or module, dynamic=True)
    run(torch.ones(1, 3)), run(torch.ones(2, 3))
    assert len(traces) == 2


def test_a_compiled_optimizer():
    models = [model := nn.Linear(3, 2), copy.deepcopy(model)]
    for model, wrap in zip(
        models, (lambda f: torch.compile(f, backend="pyre", options={"fallback": False}), lambda f: f)
    ):
        step = wrap(torch.optim.Adam(model.parameters()).step)
        for _ in range(2):
            model(torch.ones(3)).square().sum().backward()
            step()
    assert_close(models[0].state_dict(), models[1].state_dict())


def test_numbers_come_in_and_go_out():
    def function(x, count, scale):
        return (x[:count] * scale + count).sum(0), x.shape[0] * count

    run = compiled(function, dynamic=True)
    for arguments in [(torch.randn(9, 2), 3, 0.5), (torch.randn(7, 2), 4, 1.5), (torch.randn(7, 2), -2, 2.5)]:
        assert_close(run(*arguments), function(*arguments))


def test_the_disk_cache_serves_the_same_weights_only(compiles, no_grad, tmp_path):
    model, x = nn.Linear(4, 4), torch.randn(2, 4)
    for each, entries in [(model, 1), (copy.deepcopy(model), 1), (nn.Linear(4, 4), 2)]:
        torch.compiler.reset()
        assert_close(compiled(each)(x), each(x))
        assert len(list((tmp_path / "cache").glob("*.pyre"))) == entries


STRIDED = {
    "permuted": lambda x: x.permute(2, 0, 1),
    "repeated": lambda x: x[:, :1, 0].contiguous().expand(-1, 5),
    "box": lambda x: x[1:, 2:, 1:-1],
    "steps": lambda x: x[:, -1, 1::2].T,
    "overlapping": lambda x: x.flatten().unfold(0, 5, 2),
    "past the end": lambda x: x.flatten()[1:].clone()[::2],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", STRIDED)
def test_strides(kind, dynamic, monkeypatch):
    copies, copy_ = [], torch.Tensor.copy_
    monkeypatch.setattr(torch.Tensor, "copy_", lambda *given: copies.append(1) or copy_(*given))
    run = compiled(lambda x: x * 2 + 1, dynamic)
    for shape in [(4, 7, 6), (5, 9, 8)][: 1 + dynamic]:
        x = STRIDED[kind](torch.randn(shape))
        assert_close(run(x), x * 2 + 1, check_stride=True)
    assert bool(copies) == (kind in ("overlapping", "past the end"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.complex64, torch.bool, torch.int16])
def test_dtypes_and_lazy_signs(dtype):
    x = (torch.randn(3, 4, dtype=torch.complex64).conj() if dtype.is_complex else torch.randn(3, 4).to(dtype)).T
    assert_close(compiled(lambda x: (x + x, x[:0] * x[:0]))(x), (x + x, x[:0] * x[:0]))


def test_results_share_memory_as_in_eager():
    def function(x):
        y = x + 1
        return x.T, y, y[1:].unsqueeze(0), x.clone(), x.clone()

    results = compiled(function)(x := torch.randn(3, 4))
    assert_close(results, function(x), check_stride=True)
    storages = [each.untyped_storage().data_ptr() for each in (x, *results)]
    assert [storages.index(each) for each in storages] == [0, 0, 2, 2, 4, 5]


@pytest.mark.parametrize("kind", ["permuted", "box"])
def test_arguments_are_changed_in_place(kind):
    def function(x, y):
        old = x * 2
        x[1].add_(y)
        y.neg_()
        return old, x

    wholes, ys = [torch.arange(120.0).view(4, 5, 6) for _ in "ab"], [torch.ones(()) for _ in "ab"]
    got, want = (f(STRIDED[kind](x), y) for f, x, y in zip((compiled(function), function), wholes, ys))
    assert_close((got, wholes[0], ys[0]), (want, wholes[1], ys[1]))


def test_the_short_way_takes_in_place_operators_only_where_nothing_sees_them(monkeypatch):
    def private(x):
        y = x * 2
        same = y.contiguous()
        y += x
        return nn.functional.relu(y, inplace=True), same * 3

    def viewed(x):
        y = x * 2
        row = y[0]
        y += 1
        return row * 1

    graphs, x = [], torch.randn(3, 4)
    trace = tracing.aten_graph
    monkeypatch.setattr("pyre_torch.backend.aten_graph", lambda module: graphs.append(trace(module)) or graphs[-1])
    for function in (private, viewed):
        assert_close(compiled(function)(x), function(x))
    assert [graph is not None for graph in graphs] == [True, False]


def test_equal_calls_are_traced_once_and_stay_apart():
    def function(x, y):
        a, b = x.sin(), y.sin()
        x = x.clone().unsqueeze_(0) if y.dtype == torch.float64 else x
        return a - b, b - a, a - a, x * 1, x * 1.0, x.clamp(torch.tensor(0.0)), x.clamp(torch.tensor(1.0))

    for y in (torch.randn(4), torch.randn(4).double()):
        assert_close(compiled(function)(x := torch.randn(4), y), function(x, y))


CHANGES = {
    "in place": lambda model: model.weight[77, 3].add_(1),
    "through data": lambda model: model.weight.data[77, 3].add_(1),
    "new data": lambda model: setattr(model.weight, "data", torch.randn(128, 128)),
    "new parameter": lambda model: setattr(model, "bias", nn.Parameter(torch.randn(128))),
    "through numpy": lambda model: np.add.at(model.weight.detach().numpy(), (77, 3), 1),
    "by its address": lambda model: ctypes.memmove(model.weight.data_ptr() + 996, model.weight[9].data_ptr(), 4),
}


@pytest.mark.parametrize("change", CHANGES)
def test_parameters_are_packed_and_never_stale(change, compiles, no_grad):
    model = nn.Linear(128, 128)
    run = compiled(model, dynamic=False)
    inputs = [torch.randn(2, 128), torch.randn(3, 128)]  # each has a graph, and both must learn of the change
    for _ in range(3):
        assert_close([*map(run, inputs)], [*map(model, inputs)])
        CHANGES[change](model)
    assert [*map(takes_parameters, compiles)] == [False, False, True, True]


def from_array(array):
    return torch.from_numpy(array), array


def loaded(path, shared=False):
    return torch.from_file(str(path), shared, 128 * 128, dtype=torch.float32).view(128, 128)


# Each gives a weight, and what writes to it behind PyTorch's back
HIDDEN = {
    "lent to numpy": lambda x, path: (x, x.numpy()),
    "lent by DLPack": lambda x, path: (x, np.from_dlpack(x)),
    "numpy's": lambda x, path: from_array(x.numpy().copy()),
    "shared": lambda x, path: (x.share_memory_(), None),
    "mapped": lambda x, path: (loaded(path), None),
    "mapped by numpy": lambda x, path: from_array(np.memmap(path, "f4", "c", shape=x.shape)),
    "mapped twice": lambda x, path: (loaded(path, True), np.memmap(path, "f4", shape=x.shape)),
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_a_write_that_pytorch_never_sees(kind, compiles, no_grad, tmp_path):
    model, x = nn.Linear(128, 128).requires_grad_(False), torch.randn(2, 128)
    model.weight.numpy().tofile(path := tmp_path / "weight")
    model.weight.data, writer = HIDDEN[kind](model.weight.clone(), path)
    for _ in range(3):
        assert_close(compiled(model)(x), model(x))
        (model.weight.data if writer is None else writer)[77, 3] += 1
    is_packed = sys.platform == "linux" and kind in ("mapped", "mapped by numpy")  # until the first write
    assert [*map(takes_parameters, compiles)] == [False] * is_packed + [True]


def test_a_mapped_file_that_changes(no_grad, tmp_path):
    model, x = nn.Linear(128, 128), torch.randn(2, 128)
    model.weight.numpy().tofile(path := tmp_path / "weight")
    model.weight.data = loaded(path)
    assert_close(compiled(model)(x), model(x))
    with path.open("r+b") as file:
        file.write(np.float32(9).tobytes())
    assert_close(compiled(model)(x), model(x))


def test_a_parameter_is_an_argument_while_it_is_lent(compiles, no_grad, monkeypatch):
    monkeypatch.setattr(regions, "perf_counter", lambda: 0)  # packing takes no time
    model, x = nn.Linear(128, 128), torch.randn(2, 128)
    compiled(model)(x)
    array = model.weight.detach().numpy()
    for _ in range(2):
        assert_close(compiled(model)(x), model(x))
        array[77, 3] += 1
    del array
    assert_close(compiled(model)(x), model(x))
    assert [*map(takes_parameters, compiles)] == [False, True, False]


def test_parameters_are_packed_again_once_they_rest(compiles, no_grad, monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr(regions, "perf_counter", lambda: next(ticks))  # a call takes as long as a compile
    models, x = [nn.Linear(128, 128) for _ in "ab"], torch.randn(2, 128)
    for model in models * 3:
        assert_close(compiled(model)(x), model(x))
        models[0].weight.data_ptr()  # it looks like a write
    assert [*map(takes_parameters, compiles)] == [False, True, False]


def test_a_table_is_read_where_it_is(compiles, no_grad):
    table = nn.Embedding.from_pretrained(torch.from_numpy(array := torch.zeros(999, 64).numpy()))
    for row in (5, 77):
        array[row, 9] = row
        assert compiled(table)(torch.tensor([row])).sum() == row
    assert len(compiles) == 1


def test_packed_weights_go_with_their_module(compiles, no_grad):
    kept, model = nn.Linear(4, 4), nn.Linear(4, 4)
    compiled(model)(torch.ones(4))
    compiled(kept)(torch.ones(4))
    packed = weakref.ref(compiles.pop(0))
    del model
    gc.collect()
    assert packed() is None


@pytest.mark.parametrize("dynamic", [False, True])
def test_training(dynamic, compiles):
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
    models = [nn.Sequential(nn.Embedding(9, 8), layer, nn.Conv1d(5, 3, 3), nn.BatchNorm1d(3))]
    models.append(copy.deepcopy(models[0]))
    batches = [torch.randint(9, (4 + 2 * step * dynamic, 5)) for step in range(2)]
    for model, run in zip(models, (compiled(models[0], dynamic), models[1])):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for ids in batches:
            optimizer.zero_grad()
            run(ids).sin().mean().backward()
            optimizer.step()
    assert_close(models[0].state_dict(), models[1].state_dict(), rtol=1e-3, atol=1e-4)
    assert len(compiles) == 2


def test_dropout_follows_the_seed_and_its_gradient_the_mask():
    drop, x = compiled(nn.Dropout(0.5)), torch.ones(1000, requires_grad=True)
    torch.manual_seed(1)
    first, second = drop(x), drop(x)
    torch.manual_seed(1)
    assert torch.equal(drop(x), first) and not torch.equal(first, second) and 400 < first.count_nonzero() < 600
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)


def test_a_checkpoint_keeps_its_dropout():
    def function(x):
        return checkpoint(lambda x: nn.functional.dropout(x.sin()).exp(), x, use_reentrant=False)

    y = compiled(function)(x := torch.rand(100).add(0.1).requires_grad_())
    assert_close(torch.autograd.grad(y.sum(), x)[0], (y != 1) * y * 2 * x.cos())


def test_a_graph_that_draws_nothing_leaves_the_generator_alone():
    x, state = torch.ones(1, 2, 3, 4), torch.get_rng_state()
    compiled(lambda x: nn.functional.scaled_dot_product_attention(x, x, x))(x)
    assert torch.equal(torch.get_rng_state(), state)


@torch.library.custom_op("elsewhere::halves", mutates_args=())
def halves(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return x / 2, x[1:] / 2


halves.register_fake(lambda x: (x / 2, x[1:] / 2))


def test_a_foreign_operator_runs_in_pytorch_with_one_warning(compiles, monkeypatch):
    def function(x):
        first, rest = halves(x.exp().T)
        return halves(first + x.T)[1] * rest * x.shape[0]

    monkeypatch.setattr(regions, "_warned", set())
    run = torch.compile(function, backend="pyre", dynamic=True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for x in (torch.randn(3, 4), torch.randn(7, 5)):
            assert_close(run(x), function(x))
    (message,) = [str(each.message) for each in caught if "Pyre" in str(each.message)]
    assert "elsewhere.halves" in message and "test_torch_backend.py" in message and len(compiles) == 3
    with pytest.raises(Exception, match=r"cannot compile elsewhere\.halves"):
        compiled(function)(x)


def test_arguments_that_a_rule_refuses_are_left_to_pytorch_too(monkeypatch):
    def function(x):
        return x.as_strided((2, 2), (1, 1)).exp() + x.sum()

    monkeypatch.setattr(regions, "_warned", set())
    x = torch.randn(4, 6)[:, :3]
    with pytest.warns(UserWarning, match="as_strided"):
        assert_close(torch.compile(function, backend="pyre")(x), function(x))
    with pytest.raises(pyre.Error, match="as_strided"):
        compiled(function)(x)


def test_sizes_from_data():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        run = compiled(lambda x: x[x > 0] * 2)
        for x in (torch.randn(9), -torch.ones(9)):
            assert_close(run(x), x[x > 0] * 2)


def test_what_is_refused():
    with pytest.raises(Exception, match=r"Pyre takes tensors on the CPU, but .* is on meta"):
        compiled(torch.sin)(torch.ones(2, device="meta"))
    with pytest.raises(Exception, match="'fallback' must be True or False"):
        compiled(torch.cos, fallback="no")(torch.ones(2))
    with pytest.raises(pyre.Error, match="did you mean 'threads'"):
        compiled(torch.tan, thread=2)(torch.ones(2))
    with pytest.raises(pyre.Error, match="out of range"):
        compiled(nn.Embedding(3, 2))(torch.tensor([3]))


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_it_runs_on_pytorchs_threads_and_on_its_own_after_a_fork():
    code = """if 1:
        import os, torch
        torch.set_num_threads(3)
        x = torch.ones(512, 512)
        run, want = torch.compile(lambda x: x @ x, backend="pyre"), x @ x + x
        run(x)
        threads = len(os.listdir("/proc/self/task"))
        torch.compile(lambda x: x @ x + 1, backend="pyre", options={"openmp": False})(x)
        print(len(os.listdir("/proc/self/task")) - threads, torch.equal(run(x) + x, want), flush=True)
        if not os.fork():
            print(run(x).numpy().min(), flush=True)
            os._exit(0)
        os.wait()"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=150)
    assert done.stdout == "2 True\n512.0\n", done.stderr
