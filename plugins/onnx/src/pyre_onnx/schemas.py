"""Checks a node against its operator's schema, so that a rule gets only what the specification allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, defs, helper

from pyre import Error
from pyre_onnx.values import Ragged, Value
from pyre_stablehlo.tensors import Tensor

_OPTION = defs.OpSchema.FormalParameterOption


@dataclass(frozen=True)
class _Input:
    name: str
    types: frozenset[str]
    variable: str | None  # inputs that have the same one have the same type
    may_lack: bool

    @staticmethod
    def of(formal: defs.OpSchema.FormalParameter) -> _Input:
        types = frozenset(type[9:-1] if type.startswith("optional(") else type for type in formal.types)
        may_lack = formal.option == _OPTION.Optional or types != formal.types
        return _Input(formal.name, types, formal.type_str if formal.is_homogeneous else None, may_lack)


class Schema:
    """What ONNX says of an operator, read once."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.has_body: bool = source.has_function or source.has_context_dependent_function
        self._inputs = [_Input.of(formal) for formal in source.inputs]
        self._counts = range(source.min_input, source.max_input + 1)
        self._kinds = {name: int(each.type) for name, each in source.attributes.items()}
        self._required = {name for name, each in source.attributes.items() if each.required}

    def check(self, inputs: Sequence[Value], attributes: Mapping[str, AttributeProto]) -> None:
        self._check_attributes(attributes)
        if len(inputs) not in self._counts:
            bound = f"least {self._counts[0]}" if len(inputs) < self._counts[0] else f"most {self._counts[-1]}"
            raise Error(f"the node has {len(inputs)} inputs, and its operator takes at {bound}")
        chosen: dict[str, tuple[str, str]] = {}
        for i, value in enumerate(inputs):
            formal = self._inputs[min(i, len(self._inputs) - 1)]
            if value is None:
                if not formal.may_lack:
                    raise Error(f"its input {formal.name} is missing")
            elif not (type := _type_name(value)):
                if not any(each.startswith("seq(") for each in formal.types):
                    raise Error(f"its input {formal.name} cannot be a sequence")
            elif type not in formal.types:
                raise Error(f"its input {formal.name} cannot be a {type}")
            elif formal.variable and (first := chosen.setdefault(formal.variable, (formal.name, type)))[1] != type:
                raise Error(f"its inputs {first[0]} and {formal.name} must have one type, not {first[1]} and {type}")

    def _check_attributes(self, attributes: Mapping[str, AttributeProto]) -> None:
        for name, attribute in attributes.items():
            if name not in self._kinds:
                raise Error(f"version {self.source.since_version} of its operator has no attribute '{name}'")
            if attribute.type != self._kinds[name]:
                wanted, found = (AttributeProto.AttributeType.Name(n) for n in (self._kinds[name], attribute.type))
                raise Error(f"its attribute '{name}' must be of type {wanted}, not {found}")
        if missing := self._required.difference(attributes):
            raise Error(f"its attribute '{min(missing)}' is missing")


@lru_cache(4096)
def find_schema(domain: str, operator: str, version: int) -> Schema | None:
    is_known = 0 < version < 1 << 31 and defs.has(operator, version, domain)
    return Schema(defs.get_schema(operator, version, domain)) if is_known else None


def _type_name(value: Tensor | list[Tensor] | Ragged) -> str | None:
    """An empty sequence has none."""
    if isinstance(value, Tensor):
        return _tensor_name(value.dtype)
    items = [value.items] if isinstance(value, Ragged) else value
    return f"seq({_tensor_name(items[0].dtype)})" if items else None


@cache
def _tensor_name(dtype: np.dtype[Any]) -> str:
    return f"tensor({TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()})"
