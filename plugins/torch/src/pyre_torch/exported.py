"""From an exported program to a module whose function is `main`."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from textwrap import shorten

import torch
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec

from pyre import Error, Module
from pyre.text import set_names
from pyre_stablehlo.tensors import FunctionBuilder, ModuleBuilder, Tensor, Variable, constant
from pyre_torch.arrays import array_of
from pyre_torch.decompositions import decompositions
from pyre_torch.graphs import Value, convert, is_supported, refuse_unsupported
from pyre_torch.guards import check_guards
from pyre_torch.ops.scalars import scalar_dtype
from pyre_torch.rules import example
from pyre_torch.sizes import Dims, argument, dims_of
from pyre_torch.tracing import exported_graph
from pyre_torch.trees import paths

_MANY_NODES = 100  # which PyTorch takes a second to decompose
_STATE = OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION
_HELD = InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR


@contextmanager
def relaying(failure: str) -> Iterator[None]:
    """What PyTorch raises is a fault of the program's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        root: BaseException = error
        while root.__cause__:
            root = root.__cause__
        raise Error(f"PyTorch {torch.__version__} {failure}: {shorten(str(root), 300)}") from error


def module_of(given: ExportedProgram, source: str) -> Module:
    (program, graph, outputs), builder = _functional(given, source), ModuleBuilder(source)
    signature, main = program.graph_signature, builder.function(equal_sizes=True)
    refuse_unsupported(graph, main)
    held = {**program.state_dict, **program.constants}
    changed = [spec.target for spec in outputs if spec.kind in _STATE]
    state = {id(held[name]): builder.variable(name, array_of(held[name]).copy()) for name in changed}
    inputs, arguments, dims = [], {}, dims_of(given)
    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder")):
        with main.node(spec.target or node.name, "input"):
            if spec.kind == InputKind.USER_INPUT:
                inputs.append(_argument(main, node, dims))
                arguments[node.name] = inputs[-1]
            else:
                inputs.append(_held(main, spec, held, state))
    check_guards(given, [*arguments.values()], main)
    positions = {name: i for i, name in enumerate(name for name, x in arguments.items() if isinstance(x, Tensor))}
    results, written = [], {}
    for spec, value, node in zip(outputs, convert(graph, main, inputs), graph.output_node().args[0]):
        if spec.kind in _STATE:
            main.store(variable := state[id(held[spec.target])], value.astype(variable.type.element))
        elif spec.kind == OutputKind.USER_INPUT_MUTATION:
            written[positions[spec.target]] = value
        elif value is not None:
            results.append(value if isinstance(value, Tensor) else constant(main, value, scalar_dtype(example(node))))
    main.returns(results, written=written)
    module = builder.finish()
    set_names(module.entry_points[0], results=_result_names(program)[: len(results)])
    return module


def _functional(program: ExportedProgram, source: str) -> tuple[ExportedProgram, torch.fx.Graph, list[OutputSpec]]:
    """The same program with a graph that changes no tensor and has a rule for each operator, and that one's outputs."""
    if not all(map(is_supported, program.graph.nodes)):
        buffers = _unshared_buffers(program)
        if len(program.graph.nodes) > _MANY_NODES and (traced := exported_graph(program.graph, buffers)):
            state = [OutputSpec(OutputKind.BUFFER_MUTATION, buffers[n].arg, buffers[n].target) for n in traced[1]]
            return program, traced[0], [*state, *program.graph_signature.output_specs]
        with relaying(f"cannot decompose {source}"):
            program = _remove_effect_tokens(program.run_decompositions(decompositions()))
    return program, program.graph, program.graph_signature.output_specs


def _unshared_buffers(program: ExportedProgram) -> dict[str, InputSpec]:
    """Those whose memory no other tensor has, by the names of their placeholders."""
    held = {**program.state_dict, **program.constants}
    places = {
        n: x.untyped_storage()._cdata for n, x in held.items() if torch.is_tensor(x) and x.layout == torch.strided
    }
    counts, specs = Counter(places.values()), program.graph_signature.input_specs
    return {s.arg.name: s for s in specs if s.kind == InputKind.BUFFER and counts[places.get(s.target)] == 1}


def _argument(main: FunctionBuilder, node: torch.fx.Node, dims: Dims) -> Value:
    """A number, a string or None that the export has fixed is no argument."""
    fake = example(node)
    if isinstance(fake, torch.Tensor):
        return argument(main, node.name, fake, dims)
    is_symbolic = isinstance(fake, torch.SymInt | torch.SymFloat | torch.SymBool)
    return main.argument(node.name, scalar_dtype(fake), []) if is_symbolic else fake


def _held(main: FunctionBuilder, spec: InputSpec, held: Mapping[str, Value], state: Mapping[int, Variable]) -> Value:
    if spec.kind not in _HELD:
        return None
    tensor = held[spec.target]
    return main.load(state[id(tensor)]) if id(tensor) in state else main.weight(spec.target, array_of(tensor))


def _result_names(program: ExportedProgram) -> list[str | None]:
    """The keys and fields that lead to each result, such as `logits`."""
    given = zip(paths(program.call_spec.out_spec), program.graph_signature.user_outputs)
    return [
        ".".join(map(str, path)) if path and isinstance(path[0], str) else None for path, x in given if x is not None
    ]
