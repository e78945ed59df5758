"""Sums of products over named dimensions: `matmul` and `einsum`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import Any

from pyre import Error
from pyre_stablehlo.ops.dot import DotDimensions
from pyre_stablehlo.tensors.element_types import element_type
from pyre_stablehlo.tensors.folding import meeting
from pyre_stablehlo.tensors.layout import arange
from pyre_stablehlo.tensors.tensor import Tensor, broadcast_to, stretched, where

Labels = list[Hashable]  # a letter, or for a dimension that broadcasts, its distance from the last such
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def dot(a: Tensor, b: Tensor, numbers: DotDimensions, element: Any = None) -> Tensor:
    shape = [a.shape[axis] for axis in numbers.batching[0] + numbers.free(0, a.ndim)]
    type = a.type.with_shape([*shape, *(b.shape[axis] for axis in numbers.free(1, b.ndim))])
    type = type if element is None else type.with_element(element_type(element))
    return a.emit("stablehlo.dot_general", a, b, numbers=numbers, type=type)


def matmul(a: Tensor, b: Tensor, *, dtype: Any = None) -> Tensor:
    """As in numpy. The sums are made in `dtype`, which may be wider than the operands."""
    if not a.ndim or not b.ndim:
        raise Error(f"cannot multiply {a.type} by {b.type}")
    left, right = [*_batch(a.ndim - 2), *"mk"[-a.ndim :]], [*_batch(b.ndim - 2), *"kn"[: b.ndim]]
    result = [*_batch(max(a.ndim, b.ndim) - 2), *"m" * (a.ndim > 1), *"n" * (b.ndim > 1)]
    return _ordered(*_product(a, left, b, right, result, dtype, exact="k"), result)


def einsum(equation: str, *operands: Tensor, dtype: Any = None) -> Tensor:
    """As in numpy. It multiplies from left to right."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(operands):
        raise Error(f"the equation '{equation}' does not have {len(operands)} operands")
    terms = [_labels(term, x.ndim) for term, x in zip(inputs.split(","), operands)]
    uses = Counter(label for labels in terms for label in labels)
    batch = sum(isinstance(label, int) for label in uses)
    output = output if arrow else "..." + "".join(sorted(c for c in uses if isinstance(c, str) and uses[c] == 1))
    result = _labels(output, len(output.replace("...", "")) + batch * ("..." in output))
    if len(set(result) & set(uses)) < len(result):
        raise Error(f"the equation '{equation}' must give each of its result's letters once, and from an operand")
    total, labels = _diagonal(operands[0], terms[0])
    for i in range(1, len(operands)):
        needed = {*result, *(label for later in terms[i + 1 :] for label in later)}
        total, labels = _product(total, labels, *_diagonal(operands[i], terms[i]), needed, dtype)
    return _ordered(*_summed(total.astype(dtype or total.element), labels, result), result)


def _batch(count: int) -> Labels:
    return list(range(count, 0, -1))


def _labels(term: str, rank: int) -> Labels:
    parts = _TERM.fullmatch(term)
    if not parts or (rest := rank - len(parts[1] + parts[3])) < 0 or (rest and not parts[2]):
        raise Error(f"'{term}' does not name the dimensions of a tensor of rank {rank}")
    return [*parts[1], *_batch(rest), *parts[3]]


def _diagonal(x: Tensor, labels: Labels) -> tuple[Tensor, Labels]:
    """`x` with one dimension for each label."""
    for axis in reversed(range(x.ndim)):
        if (first := labels.index(labels[axis])) < axis:
            rows, columns = (broadcast_to(arange(x.shape[axis], like=x), x.shape, [i]) for i in (first, axis))
            x, labels = where(rows == columns, x, 0).sum(axis), labels[:axis] + labels[axis + 1 :]
    return x, labels


def _summed(x: Tensor, labels: Labels, needed: Collection[Hashable]) -> tuple[Tensor, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(axes) if axes else x, [label for label in labels if label in needed]


def _ordered(x: Tensor, labels: Labels, wanted: Sequence[Hashable]) -> Tensor:
    return x.transpose(*map(labels.index, wanted))


def _product(
    a: Tensor, left: Labels, b: Tensor, right: Labels, needed: Collection[Hashable], dtype: Any, exact: str = ""
) -> tuple[Tensor, Labels]:
    """Sums over the labels that are not needed. Sizes broadcast, except that of the label `exact`."""
    sizes = [dict(zip(left, a.shape)), dict(zip(right, b.shape))]
    uneven = {label for label in left if label in right and label != exact and sizes[0][label] != sizes[1][label]}
    common = {label: meeting(a.build, [own[label] for own in sizes]) for label in uneven}

    def fitted(x: Tensor, own: dict[Hashable, int]) -> tuple[Tensor, Labels]:
        """A dimension of size 1 is dropped and not repeated, so one matrix of weights stays one."""
        labels = [label for label, size in own.items() if size != 1 or label not in uneven]
        x = x.reshape(own[label] for label in labels)
        return stretched(x, [common.get(label, own[label]) for label in labels], range(x.ndim)), labels

    def reduced(x: Tensor, labels: Labels, others: Labels) -> tuple[Tensor, Labels]:
        kept = {*needed, *others}
        return (x, labels) if kept.issuperset(labels) else _summed(x.astype(dtype or x.element), labels, kept)

    (a, left), (b, right) = fitted(a, sizes[0]), fitted(b, sizes[1])
    (a, left), (b, right) = reduced(a, left, right), reduced(b, right, left)
    if dtype and a.element is not b.element:
        a, b = a.astype(dtype), b.astype(dtype)
    batch, inner = ([x for x in left if x in right and (x in needed) == is_kept] for is_kept in (True, False))
    numbers = DotDimensions(*(tuple(map(side.index, group)) for group in (batch, inner) for side in (left, right)))
    return dot(a, b, numbers, dtype), [*batch, *(x for x in (*left, *right) if x not in batch and x not in inner)]
