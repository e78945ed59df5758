"""Index arithmetic, against evaluating expressions at every point."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyre.ir import Affine
from pyre_codegen.builder.domains import Domain
from pyre_codegen.kernel.indexing import bounds, delinearize, dims, divide, linearize, stride, strided_view, substitute

RANK = 3
thorough = settings(max_examples=150)
shapes = st.lists(st.sampled_from([1, 2, 3, 4, 6, 8, 12]), min_size=RANK, max_size=RANK)
factors, divisors = st.sampled_from([1, 1, 0, 2, 3, 4, 6, 8, 24, -1, -4]), st.sampled_from([2, 3, 4, 6, 8, 12, 24])


def sums(atoms):
    terms = st.lists(st.builds(Affine.__mul__, atoms, factors), min_size=1, max_size=3)
    return st.builds(sum, terms, st.builds(Affine, st.integers(-9, 9)))


variables = st.sampled_from(dims(RANK))
kinds = st.sampled_from(["floordiv", "mod", "ceildiv"])
expressions = st.recursive(
    sums(variables), lambda inner: sums(variables | st.builds(Affine.divide, inner, kinds, divisors)), max_leaves=4
)


def everywhere(expression, extents):
    return np.broadcast_to(expression(np.indices(extents)), extents)


@thorough
@given(expressions, shapes)
def test_bounds_hold_and_are_tight_for_sums(expression, extents):
    values, (least, most) = everywhere(expression, extents), bounds(expression, extents)
    assert least <= values.min() and values.max() <= most
    assert not expression.linear or (least, most) == (values.min(), values.max())


@thorough
@given(expressions, divisors, shapes)
def test_division_rounds_down(expression, divisor, extents):
    got = [everywhere(part, extents) for part in divide(expression, divisor, extents)]
    np.testing.assert_array_equal(got, divmod(everywhere(expression, extents), divisor))


@thorough
@given(expressions, st.lists(expressions, min_size=RANK, max_size=RANK), shapes)
def test_substitution_composes(expression, values, extents):
    want = expression([everywhere(value, extents) for value in values])
    assert (everywhere(substitute(expression, values, extents), extents) == want).all()


@given(st.lists(expressions, min_size=RANK, max_size=RANK), shapes, shapes)
def test_offsets_are_row_major(indices, shape, extents):
    a, b, c = (everywhere(index, extents) for index in indices)
    assert (everywhere(linearize(indices, shape, extents), extents) == (a * shape[1] + b) * shape[2] + c).all()


@given(shapes, st.data())
def test_a_reshape_and_its_inverse_cancel(extents, data):
    shape, offset = data.draw(st.permutations(extents)), linearize(dims(RANK), extents, extents)
    indices = delinearize(offset, shape, extents)
    want = np.unravel_index(everywhere(offset, extents), shape)
    np.testing.assert_array_equal([everywhere(index, extents) for index in indices], want)
    assert (everywhere(linearize(indices, shape, extents), extents) == everywhere(offset, extents)).all()


@given(expressions, st.integers(0, RANK - 1), shapes)
def test_a_stride_is_the_same_everywhere(expression, dim, extents):
    step = stride(expression, dim)
    assert step is not None or not expression.linear
    assert step is None or (np.diff(everywhere(expression, extents), axis=dim) == step).all()


@given(sums(variables), shapes)
def test_a_strided_view_has_the_elements_at_an_offset(offset, extents):
    least, most = bounds(offset, extents)
    view = strided_view(np.arange(most - least + 1), offset - least, extents)
    np.testing.assert_array_equal(view, everywhere(offset, extents) - least)


@thorough
@given(st.lists(expressions, min_size=1, max_size=2), shapes, st.integers(0, RANK))
def test_a_simpler_domain_visits_the_same_offsets_in_order(offsets, extents, parallel):
    domain = Domain(list(offsets), list(extents), parallel)
    domain.drop_units()
    domain.split()
    domain.merge()
    assert math.prod(domain.extents[: domain.parallel]) == math.prod(extents[:parallel])
    for new, old in zip(domain.expressions, offsets, strict=True):
        np.testing.assert_array_equal(everywhere(new, domain.extents).ravel(), everywhere(old, extents).ravel())


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_strided_view_of_a_transposed_array_is_no_copy(dtype):
    array, (panel, step, lane) = np.arange(120).astype(dtype).reshape(12, 10).T[::-1], dims(3)
    offset = panel * 4 + step * 12 + lane + 13
    view = strided_view(array, offset, [2, 9, 4])
    assert np.shares_memory(view, array)
    np.testing.assert_array_equal(view, array.flat[offset(np.indices([2, 9, 4]))])
    np.testing.assert_array_equal(strided_view(array, Affine.dim(0) * 7, [17]), array.flat[:119:7])
