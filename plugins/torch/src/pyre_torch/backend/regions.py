"""Runs a graph's parts on Pyre: each is compiled at its first call, with its parameters packed while they last."""

from __future__ import annotations

import re
import threading
import warnings
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.fx import Graph, Node

from pyre import Error, InternalError
from pyre.ir import Array
from pyre_torch.arrays import DTYPES
from pyre_torch.backend.layouts import array_at, lay_out, view_of
from pyre_torch.backend.partition import Run, partition
from pyre_torch.backend.programs import CONTIGUOUS, SCALAR, SIZE, SOURCE, Form, Program
from pyre_torch.backend.watching import Watch, checksum
from pyre_torch.graphs import is_supported
from pyre_torch.locations import operator_name, place
from pyre_torch.ops.scalars import scalar_dtype
from pyre_torch.rules import example
from pyre_torch.tracing import WRITE

_LARGEST_SIZE = (1 << 31) - 1

_warned = set[str]()


@dataclass(frozen=True)
class Settings:
    fallback: bool
    options: dict[str, Any]  # for `pyre.compile`

    @staticmethod
    def of(given: Mapping[str, Any]) -> Settings:
        options = dict(given)
        if not isinstance(fallback := options.pop("fallback", True), bool):
            raise Error(f"the option 'fallback' must be True or False, not {fallback!r}")
        if options.get("target", "host") == "host":  # PyTorch traces again when its number changes
            options.setdefault("threads", torch.get_num_threads())
            options.setdefault("openmp", True)
        return Settings(fallback, options)

    def leave(self, node: Node, why: str = "") -> None:
        """Say that PyTorch is to run this node."""
        name = operator_name(node)
        message = f"Pyre cannot compile {name}, in {place(node)}{why and f' ({why})'}"
        if not self.fallback:
            raise Error(f'{message}; without "fallback": False, PyTorch would run it')
        if name not in _warned:
            _warned.add(name)
            warnings.warn(f"{message}; PyTorch runs it", stacklevel=2)


def split(graph: Graph, parameters: Collection[str], settings: Settings, refused: Collection[Node] = ()) -> Run:
    """What runs the graph. `parameters` names the inputs that seldom change."""
    foreign = {node for node in graph.nodes if not _is_ours(node)}
    for node in sorted(foreign):
        if node.target is not WRITE:
            settings.leave(node)
    return partition(graph, {*foreign, *refused}, lambda part: Region(part, parameters, settings).run)


def _is_ours(node: Node) -> bool:
    if node.target is WRITE:
        return all(x.dtype in DTYPES and x.layout == torch.strided for x in map(example, node.args[:2]))
    is_piece = operator_name(node) == "getitem"  # it goes where the whole goes
    return is_piece or (is_supported(node) and node.kwargs.get("generator") is None)


class _Instance:
    """One set of parameters, such as one module's. They are the inputs at the positions `fixed`."""

    def __init__(self, fixed: Sequence[int], inputs: Sequence[Any], forget: Callable[[object], object]) -> None:
        self._fixed, tensors = fixed, [inputs[i] for i in fixed]
        self._watch = Watch(tensors)
        self._owners = [weakref.ref(x.untyped_storage(), forget) for x in tensors]  # their end is its end
        self._start(len(inputs))

    def _start(self, count: int) -> None:
        self._watched = self._watch.watched
        weights = {self._fixed[i] for i in self._watched}
        self.passed = [i for i in range(count) if i not in weights]  # the inputs that are arguments even so
        self.packed: dict[object, Program] = {}
        self.checksums: dict[int, int] = {}
        self.seconds = 0.0  # that calls have taken without packing since they last changed

    def refresh(self, inputs: Sequence[Any]) -> None:
        """Drop its programs unless their weights are still right."""
        touched = [self._fixed[i] for i in self._watch.touched([inputs[i] for i in self._fixed]) if i in self._watched]
        if self._watch.watched != self._watched or any(
            not self.packed or checksum(inputs[i]) != self.checksums[i] for i in touched
        ):
            self._start(len(inputs))

    def is_worth_packing(self, seconds: float) -> bool:
        return bool(self._watched) and (bool(self.packed) or self.seconds >= seconds)


class Region:
    """The first parameters that it sees are packed at once. Others, and those that have changed, are arguments of one
    program for all, until their calls have taken as long as packing does. So neither can cost much more than it must.
    """

    def __init__(self, graph: Graph, parameters: Collection[str], settings: Settings) -> None:
        self._whole, self._parameters, self._settings = graph, parameters, settings
        self._graph, self._written = _functional(graph)
        self._inputs: list[Node] = self._graph.find_nodes(op="placeholder")
        self._fixed = [i for i, node in enumerate(self._inputs) if node.name in parameters and _is_packable(node)]
        self._general: dict[object, Program] = {}
        self._instances: dict[object, _Instance] = {}
        self._packing_seconds = 0.0
        self._lock = threading.Lock()
        self._replacement: Run | None = None  # smaller parts, once a rule has refused a node

    def run(self, *inputs: Any) -> Sequence[Any]:
        if self._replacement:
            return self._replacement(*inputs)
        with self._lock:
            instance = self._instance(inputs) if self._fixed else None
            packs = instance is not None and instance.is_worth_packing(self._packing_seconds)
            passed = instance.passed if instance and packs else range(len(inputs))
            call = _Call(self._inputs, self._written, inputs, passed)
            programs = instance.packed if instance and packs else self._general
            if not (program := programs.get(call.forms)):
                program = self._compile(dict(zip(passed, call.forms)), inputs)
                if program and instance and packs:
                    instance.checksums = instance.checksums or {i: checksum(inputs[i]) for i in self._fixed}
        if not program:
            return self.run(*inputs)
        programs[call.forms], start = program, perf_counter()
        results = program(call.arrays, call.targets)
        for x, copy in call.copied_back:
            x.copy_(copy)
        if instance and not packs:
            instance.seconds += perf_counter() - start
        return results

    def _instance(self, inputs: Sequence[Any]) -> _Instance:
        key, region = tuple([inputs[i].const_data_ptr() for i in self._fixed]), weakref.ref(self)

        def forget(_: object) -> None:
            if alive := region():
                alive._instances.pop(key, None)

        if instance := self._instances.get(key):
            instance.refresh(inputs)
        else:
            instance = self._instances[key] = _Instance(self._fixed, inputs, forget)
        return instance

    def _compile(self, forms: Mapping[int, Form], inputs: Sequence[Any]) -> Program | None:
        """None if one of its nodes turns out to be for PyTorch."""
        start, nodes = perf_counter(), self._inputs
        weights = {node: view_of(inputs[i]) for i, node in enumerate(nodes) if i not in forms}
        arguments = {nodes[i]: form for i, form in forms.items()}
        try:
            program = Program(
                self._graph, arguments, weights, [nodes[i] for i in self._written], self._settings.options
            )
        except Error as error:
            named = re.match(rf"{SOURCE}: (\w+)", str(error.loc))
            refused = [node for node in self._whole.nodes if named and node.name == named[1]]
            if not refused or refused[0].op != "call_function" or isinstance(error, InternalError):
                raise
            self._settings.leave(refused[0], error.message)
            self._replacement = split(self._whole, self._parameters, self._settings, refused)
            return None
        self._packing_seconds = perf_counter() - start if weights else self._packing_seconds
        return program


def _is_packable(node: Node) -> bool:
    """A table that is only looked up in would gain nothing."""
    return _is_static(node) and any(user.target is not torch.ops.aten.embedding.default for user in node.users)


def _is_static(node: Node) -> bool:
    fake = example(node)
    is_plain = isinstance(fake, torch.Tensor) and not (fake.is_conj() or fake.is_neg())
    return is_plain and all(isinstance(n, int) for n in (*fake.shape, *fake.stride()))


def _functional(graph: Graph) -> tuple[Graph, list[int]]:
    """A graph that gives the inputs' new values before its outputs, and the positions of those inputs."""
    inputs = graph.find_nodes(op="placeholder")
    writes = sorted(graph.find_nodes(op="call_function", target=WRITE), key=lambda node: inputs.index(node.args[0]))
    if not writes:
        return graph, []
    made, known = Graph(graph.owning_module), dict[Node, Node]()
    outputs: Any = made.graph_copy(graph, known)
    made.output([*(known[node].args[1] for node in writes), *outputs])
    for node in writes:
        known[node].replace_all_uses_with(known[node].args[1])
        made.erase_node(known[node])
    return made, [inputs.index(node.args[0]) for node in writes]


class _Call:
    """The inputs at the positions `passed` as arrays, and the forms that those have."""

    def __init__(self, nodes: Sequence[Node], written: Collection[int], inputs: Sequence[Any], passed: Sequence[int]):
        self.arrays: list[Array] = []
        self.targets: list[Array] = []
        self.copied_back: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._kept: list[torch.Tensor] = []
        self.forms = tuple([self._add(nodes[i], inputs[i], i in written) for i in passed])

    def _add(self, node: Node, x: Any, is_written: bool) -> Form:
        if not isinstance(x, torch.Tensor):
            if type(x) is int and 0 <= x <= _LARGEST_SIZE:
                self.arrays.append(np.empty((0, x), np.uint8))
                return SIZE
            self.arrays.append(np.array(x, scalar_dtype(example(node))))
            return SCALAR
        address = x.data_ptr() if is_written else x.const_data_ptr()
        found: tuple[Form, list[Array]] | None = None
        if x.is_conj() or x.is_neg() or (not address and x.numel()):  # its memory does not hold its numbers
            pass
        elif x.is_contiguous():
            found = CONTIGUOUS, [array_at(address, x.shape, DTYPES[x.dtype])]
        else:
            found = lay_out(x, address, _is_static(node))
        if not found or (is_written and found[1][0].size != x.numel()):
            self._kept.append(copy := torch.empty(x.shape, dtype=x.dtype, device="cpu").copy_(x))
            self.copied_back += [(x, copy)] * is_written
            return self._add(node, copy, is_written)
        self.arrays += found[1]
        self.targets += found[1][:is_written]
        return found[0]
