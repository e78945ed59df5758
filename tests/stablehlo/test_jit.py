"""`pyre_stablehlo.jit` beside `jax.jit`."""

import pickle

import numpy as np
import pytest

import pyre
from pyre_stablehlo import jit

jax = pytest.importorskip("jax")
jnp = jax.numpy
X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
PARAMS = {"layers": [(X.T @ X, X[0])], "scale": 0.5, "unused": X, "nothing": None}


def loss(params, x):
    for weights, bias in params["layers"]:
        x = jnp.tanh(x @ weights + bias)
    return (x * params["scale"]).sum()


def assert_same(got, want):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def test_nested_arguments_and_gradients():
    function = jax.value_and_grad(loss)
    assert_same(jit(function)(PARAMS, x=jnp.asarray(X)), jax.jit(function)(PARAMS, X))


def test_large_closed_over_arrays():
    weights, table = jnp.linspace(0, 1, 4000).reshape(4, 1000), np.linspace(1, 2, 1000, dtype=np.float32)
    inner = jax.jit(lambda x: x * table)

    def function(x):
        return jax.lax.fori_loop(0, 2, lambda _, y: inner(y) + weights[0], x @ weights).mean()

    assert_same(jit(function)(X), function(X))
    assert_same(jax.grad(jit(function))(X), jax.grad(function)(X))


def test_references():
    def add(total, x):
        total[...] += x
        return total[...]

    outer = jax.new_ref(X)
    assert_same(jit(lambda x: add(jax.new_ref(x), x))(X), 2 * X)
    for function, arguments in ((add, (outer, X)), (lambda x: add(outer, x), (X,))):
        with pytest.raises(pyre.Error, match="from outside"):
            jit(function)(*arguments)


def test_a_weakly_typed_result_takes_the_type_of_what_it_meets():
    assert (jit(lambda rate: rate / 2)(0.5) * X.astype(jnp.bfloat16)).dtype == jnp.bfloat16


def test_it_is_traced_once_for_each_shape_and_type():
    traced = []

    @jit(threads=1)
    def double(x):
        traced.append((x.shape, str(x.dtype)))
        return x * 2

    for x in (X, X[:2], X + 1, X.astype(np.float64), X.astype(np.int8), X.T):
        assert_same(double(x), jnp.asarray(x) * 2)
    assert traced == [((3, 4), "float32"), ((2, 4), "float32"), ((3, 4), "int8"), ((4, 3), "float32")]


def test_a_python_number_takes_the_type_of_the_array():
    assert_same(jit(jnp.multiply)(X.astype(np.float16), 2.0), jnp.multiply(X.astype(np.float16), 2.0))


@pytest.mark.parametrize("static", [{"static_argnums": 1}, {"static_argnames": "count"}])
def test_static_arguments_by_position_and_by_name(static):
    first = jit(lambda x, count: x[:count], target="interpreter", **static)
    assert (first(X, 1).shape, first(X, count=2).shape) == ((1, 4), (2, 4))


def test_results_are_the_arrays_of_jax():
    for size in (3, 1 << 16):
        assert jit(jnp.negative)(np.ones(size)).at[0].set(5).block_until_ready()[:2].tolist() == [5, -1]


def test_it_is_traced_again_under_another_configuration():
    add = jit(lambda a, b: a + b, target="interpreter")
    add(X, X[0])
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        add(X, X[0])


def test_it_can_be_sent_to_another_process():
    sent = pytest.importorskip("cloudpickle").dumps(jit(lambda x, n: x * n, static_argnums=1, target="interpreter"))
    assert_same(pickle.loads(sent)(X, 2), X * 2)


@jax.custom_vjp
def gated(x):
    return x


gated.defvjp(lambda x: (x, x), lambda x, gradient: (gradient * x,))


def recurrence(weight, x=X):
    return jax.lax.scan(lambda state, row: (jnp.tanh(state * weight + row), None), x[0], x)[0].sum()


AROUND = {
    "grad": lambda jit: jax.value_and_grad(jit(loss))(PARAMS, X),
    "hessian": lambda jit: jax.hessian(jit(recurrence))(0.5),
    "vmap": lambda jit: jax.vmap(jit(jnp.dot), (1, None))(X, X[:, 0]),
    "aux": lambda jit: jax.grad(jit(lambda x: (x.sum(), (jnp.sqrt(0 * x), x.argmax()))), has_aux=True)(X),
    "custom_vjp": lambda jit: jax.grad(jit(lambda x, n: (gated(x) * n.astype(x.dtype)).sum()))(X, 2),
    "jit": lambda jit: jit(jax.grad(jit(loss)))(PARAMS, X),
    "closure": lambda jit: jit(jax.grad(lambda w: jit(lambda x: (x * x * w).sum())(X)))(2.0),
    "named axis": lambda jit: jit(jax.vmap(jit(lambda x: x - jax.lax.pmean(x, "i")), axis_name="i"))(X),
}


@pytest.mark.parametrize("name", AROUND)
def test_under_a_transformation_it_runs_on_pyre(name):
    assert_same(AROUND[name](jit), AROUND[name](jax.jit))
    with pytest.raises(pyre.Error, match="unknown target"):
        AROUND[name](jit(target="none"))


def test_a_gradient_is_compiled_once(monkeypatch):
    texts, compile = [], pyre.compile
    monkeypatch.setattr(pyre, "compile", lambda text, **options: texts.append(text) or compile(text, **options))
    gradient = jax.grad(jit(lambda x: jnp.sin(x).sum(), target="interpreter"))
    for x in (X, X + 1):
        assert_same(gradient(x), np.cos(x))
    assert ["cosine" in text for text in texts] == [False, True]


def test_random_keys_go_in_and_come_out():
    def draw(key):
        key, used = jax.random.split(key)
        return key, jax.random.uniform(used, (5,))

    (key, numbers), (same_key, same_numbers) = jit(draw)(jax.random.key(7)), draw(jax.random.key(7))
    assert key == same_key and numbers.tolist() == same_numbers.tolist()


def test_the_gradient_for_an_integer_is_empty():
    gradient = jit(jax.grad(lambda x, n: (x * n).sum(), (0, 1), allow_int=True))(X, 3)
    assert gradient[0].tolist() == np.full_like(X, 3).tolist() and gradient[1].dtype == jax.dtypes.float0


def test_an_unknown_option_is_refused():
    with pytest.raises(pyre.Error, match="did you mean 'threads'"):
        jit(jnp.sin, thread=2)(X)


def test_too_old_a_jax_is_named(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 8, 0))
    with pytest.raises(pyre.Error, match=r"needs JAX 0\.8\.1 or later"):
        jit(jnp.tanh)


def test_a_donated_array_is_updated_in_place_and_deleted():
    write = jit(lambda cache, at: (cache.at[at].set(1), cache.sum()), donate_argnames="cache")
    cache = jnp.zeros((64, 8))
    address = cache.unsafe_buffer_pointer()
    for at in range(3):
        old, (cache, total) = cache, write(cache, at)
        assert old.is_deleted() and cache.unsafe_buffer_pointer() == address and total == 8 * at
    assert cache.sum() == 24


def test_donating_never_changes_what_others_see():
    bump, array = jit(lambda x: x + 1, donate_argnums=0), jnp.zeros(4096)
    view, plain = np.asarray(array), np.zeros(4096, np.float32)
    assert all((bump(x) == 1).all() for x in (array, plain, jax.device_put(plain)))
    assert not view.any() and not plain.any()
    assert_same(jax.grad(lambda x: jit(jnp.sin, donate_argnums=0)(x).sum())(jnp.asarray(X)), np.cos(X))
