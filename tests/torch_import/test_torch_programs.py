"""Exported programs: their sizes, weights, state, arguments, files and diagnostics."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim, export
from torch.nn import functional

import pyre
from pyre.testing import run_command
from pyre_torch import graphs
from torch_programs import Function, assert_matches_pytorch, assert_same, exported, numbers


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Scaled(nn.Module):
    def forward(self, x, y):
        return x * y.sum()


def test_a_size_has_the_name_of_its_dim_or_else_of_its_argument():
    def typed(source):
        return str(pyre.compile(source, "interpreter", cache=True).functions["main"].results[0])

    for name in "batch", "rows":  # the cache tells them apart
        shapes = {0: Dim(name, max=9), 1: Dim.DYNAMIC}, {0: Dim("x_1")}
        program = export(Scaled(), (torch.ones(2, 3), torch.ones(4)), dynamic_shapes=shapes)
        assert typed(program) == f"tensor<{{{name}}}x{{x_1}}xf32>"
    with pytest.raises(pyre.Error, match="rows must be at most 9, not 10"):
        pyre.compile(program, "interpreter")(torch.ones(10, 3), torch.ones(4))
    assert pyre.compile(program, "interpreter")(torch.ones(1, 2), torch.ones(5)).tolist() == [[5, 5]]
    torch.export.save(program, "scaled.pt2")
    assert typed(Path("scaled.pt2")) == "tensor<{x_0}x{x_1}xf32>"


def test_a_module_is_asked_for_as_an_export():
    with pytest.raises(pyre.Error, match=r"Scaled is a PyTorch module.*torch\.export\.export"):
        pyre.compile(Scaled(), (torch.ones(2), torch.ones(2)))


def test_one_compile_serves_all_sizes(caplog):
    layers = nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.MaxPool2d(2, ceil_mode=True), nn.Upsample(scale_factor=1.5)
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 2)).eval()
    assert_matches_pytorch(model, numbers(2, 3, 20, 24), others=[[numbers(1, 3, 33, 17)]])
    assert not [record for record in caplog.records if record.name == "pyre"]


def test_arithmetic_on_sizes():
    def function(x):
        rows, columns = x.shape
        return x[rows // 2 :, :-1] / columns**0.5, torch.arange(1, rows * 2, 3), x.new_full([rows + 1], columns), rows

    assert_matches_pytorch(function, numbers(6, 4), others=[[numbers(9, 3)]])


def test_ranges_and_formulas_are_checked_at_the_call():
    half = Dim("half", min=3, max=8)
    program = export(
        Function(torch.cat), ([numbers(8), numbers(9)],), dynamic_shapes=(([{0: 2 * half}, {0: 2 * half + 1}],),)
    )
    join = pyre.compile(program)
    assert join(numbers(6), numbers(7)).shape == (13,)
    for sizes in (4, 5), (18, 19), (7, 8), (6, 9):
        with pytest.raises(pyre.Error):
            join(*map(numbers, sizes))


def test_what_the_export_assumed_is_checked():
    double = pyre.compile(exported(lambda x: x * (2 if x.shape[0] % 3 else 0), torch.ones(4), dynamic=True))
    assert double(torch.ones(5)).tolist() == [2] * 5
    with pytest.raises(pyre.Error, match="was exported for sizes with"):
        double(torch.ones(6))


def test_sizes_from_data():
    def function(x, count):
        chosen, whole = x[x > 0], (x.abs() * 3).long().flatten()
        torch._check((n := count.item()) >= 0)
        return (
            *(chosen * chosen.shape[0], x.nonzero(), torch.arange(n), x * (n - 9), whole.bincount()),
            *(*whole.unique(return_counts=True), whole.repeat_interleave(whole), x.sign().unique(dim=-1)),
        )

    others = [[-torch.ones(2, 2), torch.tensor(0)]]
    assert_matches_pytorch(function, numbers(3, 4), torch.tensor(5), others=others)


def test_a_negative_number_from_data():
    assert_matches_pytorch(
        lambda x, at: (x[at.item()], x + at.item(), *x.tensor_split(-at[None])), numbers(3, 4), torch.tensor(-2)
    )


def test_branches_and_loops():
    def function(x):
        y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x * x.shape[0], [x])
        return torch.while_loop(lambda k, y: y.abs().sum() < 99, lambda k, y: (k + 1, y * 2 + x), (torch.tensor(0), y))

    assert_matches_pytorch(function, torch.ones(3), others=[[-torch.ones(5)]])


def test_scans_and_maps():
    def function(x):
        total, rows = scan(lambda total, row: (total + row, total * row), torch.zeros(4), x)
        return total, torch._higher_order_ops.map(lambda row: row.cumsum(0), rows)

    assert_matches_pytorch(function, numbers(3, 4))


def test_blocks_without_gradients_or_with_autocast():
    def function(x):
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            return x @ x.T

    assert_matches_pytorch(function, numbers(3, 4), tolerance=0.02)


def test_tied_weights_are_stored_once():
    model = nn.Sequential(nn.Embedding(1024, 64), nn.Linear(64, 1024, bias=False))
    model[1].weight = model[0].weight
    pyre.compile(exported(model, ids := torch.tensor([3, 1000]))).save("m.pyre")
    assert Path("m.pyre").stat().st_size < 1.5 * model[0].weight.nbytes
    assert_same([pyre.load("m.pyre")(ids)], model(ids))


def test_changed_buffers_are_state():
    model, x = nn.BatchNorm1d(3), numbers(4, 3)
    model.forward = lambda x, forward=model.forward: forward(x) + model.running_mean
    executable = pyre.compile(exported(model, x))
    first = executable(x)
    assert not model.running_mean.any()
    assert_same([first, executable(x)], [model(x), model(x)])
    executable.reset()
    np.testing.assert_array_equal(executable(x), first)


def test_a_program_in_the_cache_is_not_read_again(monkeypatch):
    def run(model, *inputs, **how):
        pyre.compile(program := export(model, inputs, **how))
        assert_same([pyre.compile(program)(*inputs)], [model(*inputs)])

    built, model, x = [], nn.Linear(4, 2, dtype=torch.float64).requires_grad_(False), numbers(3, 4).double()
    monkeypatch.setattr("pyre_torch.exported.convert", lambda *given: built.append(1) or graphs.convert(*given))
    run(model, x)
    run(model, x)
    assert len(built) == 1
    model.weight[1, 1] += 1
    run(model, x)
    run(model, x, dynamic_shapes=[{0: Dim("rows")}])
    for factor in (2.0, 3.0):
        run(Function(lambda x, factor=factor: x * factor), x)
        run(Function(lambda x, factor=factor: x * torch.tensor([factor])), x)
    assert len(built) == 7


def test_changed_arguments_are_written_back():
    pyre.compile(exported(lambda step, x: x.add_(step).sum(), torch.ones(()), torch.ones(2, 3))).save("m.pyre")
    bump, x, step = pyre.load("m.pyre"), torch.zeros(3, 2).T, torch.tensor(2.0)
    assert bump(step, x) == 12 and x.eq(2).all()
    assert bump.run("main", [step, x]) == [24] and x.eq(2).all()


def test_arguments_and_results_have_their_names():
    class Model(nn.Module):
        def forward(self, x, times, *, shift):
            return {"scaled": x * times, "nothing": None, "moved": x + shift}

    executable = pyre.compile(export(Model(), (torch.ones(2), 3), {"shift": torch.ones(2)}))
    assert executable.names["main"] == {"inputs": {"x": 0, "shift": 1}, "results": {"scaled": 0, "moved": 1}}
    assert np.array(executable(shift=[1, 2], x=[3, 4])).tolist() == [[9, 12], [4, 6]]


def test_a_symbolic_number_is_an_argument():
    program = export(Function(lambda x, n: x.repeat(n) * n), (torch.ones(2), 3), dynamic_shapes=((None, Dim.DYNAMIC),))
    assert pyre.compile(program)(torch.ones(2), 4).tolist() == [4] * 8


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, at: x[at], -4),
        (lambda x, at: functional.embedding(at, x), -1),
        (lambda x, at: x.index_copy(0, at, x[:1]), 3),
        (lambda x, at: functional.cross_entropy(x[:1], at), 2),
        (lambda x, at: x.long() // at, 0),
    ],
)
def test_what_pytorch_refuses_ends_the_call(function, bad):
    executable = pyre.compile(exported(function, x := numbers(3, 2), good := torch.tensor([1])))
    with pytest.raises(pyre.Error, match=r"torch_programs\.py:\d+ \(aten"):
        executable(x, [bad])
    assert_same([executable(x, good)], function(x, good))


def test_unsupported_operators_are_named_with_their_lines():
    class Model(nn.Module):
        def forward(self, x):
            y = torch.linalg.eigvals(x)
            return y, torch.poisson(x)

    with pytest.raises(pyre.Error, match=r"test_torch_programs\.py:\d+.*eig.*`y = torch.linalg.eigvals\(x\)`.*poisson"):
        pyre.compile(export(Model(), (torch.ones(2, 2),)))


def test_a_file_runs_and_then_needs_no_pytorch():
    model, x = nn.Linear(3, 2), numbers(4, 3)
    torch.export.save(exported(model, x), "m.pt2")
    np.save("x.npy", x), np.save("y.npy", model(x).detach())
    assert run_command("run", "m.pt2", "--input", "x.npy", "--expect", "y.npy").status == 0
    assert run_command("compile", "m.pt2", "--target", "riscv32", "-o", "m.o").status == 0
    pyre.compile(Path("m.pt2"))
    again = "import pathlib, pyre, sys; pyre.compile(pathlib.Path('m.pt2')); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", again], check=True)


def test_a_file_does_not_need_the_class_of_its_results():
    class Outputs(dict):
        pass

    pytree, name = torch.utils._pytree, "elsewhere.Outputs"
    flatten, unflatten = lambda x: ([*x.values()], [*x]), lambda values, keys: Outputs(zip(keys, values))
    pytree.register_pytree_node(Outputs, flatten, unflatten, serialized_type_name=name)
    torch.export.save(exported(lambda x: Outputs(logits=x.square()), torch.ones(2)), "m.pt2")
    del pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE[name]
    assert pyre.compile(Path("m.pt2")).names["main"]["results"] == {"logits": 0}


@pytest.mark.parametrize("write", [lambda path: path.write_text("no"), lambda path: torch.save({}, path)])
def test_other_files_are_refused(write):
    write(path := Path("m.pt2"))
    with pytest.raises(pyre.Error, match=r"m\.pt2") as caught:
        pyre.compile(path)
    assert type(caught.value) is pyre.Error
