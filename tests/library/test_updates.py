"""`x.at[index]`, `ufunc.at`, and ufuncs that write to their `out`."""

import numpy as np
import pytest
from helpers import assert_close, random, run

import staticad as sd
import staticad.numpy as snp
from staticad import func

X = random(3, 4)
INDICES = [
    (np.array([2, 0, 2, -1]),),
    (slice(1, None), [3, 3, 0]),
    ([[0], [0]], [1, 1, 2]),
    (..., slice(None, None, 2)),
    (1, 2),
    (X > 0.7,),
    ([],),
]
METHODS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "min": np.minimum,
    "max": np.maximum,
}


def reference(ufunc, x, index, values):
    x = x.copy()
    ufunc.at(x, index, values)
    return x


@pytest.mark.parametrize("name", METHODS)
def test_values_and_slopes_at_any_index(name, monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")
    for index in INDICES:
        values = random(*X[index].shape, seed=1)
        steps = [random(*X.shape, seed=2), random(*X[index].shape, seed=3)]
        got, slope = func.jvp(lambda x, v, i=index: getattr(x.at[i], name)(v), [X, values], steps)
        ahead, behind = (
            reference(METHODS[name], X + h * steps[0], index, values + h * steps[1]) for h in (1e-6, -1e-6)
        )
        assert_close(got, reference(METHODS[name], X, index, values))
        assert_close(slope, (ahead - behind) / 2e-6, 1e-7)


def test_traced_indices_and_complex_values_on_variables(func_engine):
    z, i, w = X[0] + 1j * X[1], np.array([1, 3, 1]), X[2, :3] - 2j

    def updates(z, i, w):
        return sd.stack([z.at[i].add(w), z.at[i].multiply(w), z.at[i].set(w), z.at[sd.real(z) > 0.7].add(2j), z])

    replaced = np.array([z[0], w[2], z[2], w[1]])
    want = [reference(np.add, z, i, w), reference(np.multiply, z, i, w), replaced, z + 2j * (z.real > 0.7), z]
    assert_close(run(updates, z, i, w), np.stack(want))


def test_a_product_is_differentiated_at_a_zero_factor():
    def product(factors):
        return snp.ones(2).at[np.array([0, 0, 0])].multiply(factors)[0]

    assert_close(func.grad(product)(np.array([0.0, 2, 3])), np.array([6.0, 0, 0]))
    assert_close(func.hessian(product)(np.array([0.0, 0, 3]))[0], np.array([0.0, 3, 0]))


def test_the_operand_is_left_as_it_is():
    def f(x):
        known = snp.arange(4.0)
        changed = [known.at[1].add(x[0]), known.at[[0, 0]].add(1.0), x.at[:2].set(0.0), x.at[:].get()]
        changed[-1][0] = 9.0
        return changed[1], known, x

    for got, want in zip(func.jit(f)(X[0]), [[2.0, 1, 2, 3], [0.0, 1, 2, 3], X[0]], strict=True):
        assert_close(got, np.array(want))


def test_a_known_array_is_filled_in_place():
    def filled(np, x):
        table = np.zeros((2, 4))
        row = table[1]
        row += x
        np.add.at(table, (0, [1, 1]), x[:2])
        np.negative.at(table, ([1, 1, 1], [0, 0, 2]))
        np.divmod(x, 0.25, out=(None, table[0]), where=x > 0.7)
        return table

    assert_close(func.jit(lambda x: filled(snp, x))(X[0]), filled(np, X[0]))


def test_adding_is_one_scatter(program):
    x, i = sd.data("x", [None], "float64"), sd.data("i", [None], "int64")
    total = x.at[i].add(1.0)
    sd.autograd.orig2prim(program.global_block())
    assert str(program).count("scatter_add") == 1
    assert_close(sd.Executor().run(feed={"x": X[0], "i": [3, 3]}, fetch_list=[total])[0], X[0] + [0, 0, 0, 2])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.at[np.array([9])].add(1.0), IndexError, "out of range"),
        (lambda x: x.at[9].set(1.0, mode="drop"), TypeError, "mode='drop' is not built"),
        (lambda x: x.at[[0, 0]].add(1j), TypeError, "complex128 cannot be stored"),
        (lambda x: x.astype(int).at[0].multiply(x[0]), TypeError, "float64 cannot be stored"),
        (lambda x: np.add.at(np.zeros(4), [0, 0], x[:2]), TypeError, "cannot hold a traced value"),
        (lambda x: np.add(x, x, out=np.zeros(4)), TypeError, "cannot hold a traced value"),
        (lambda x: np.add(x, x, order="F"), TypeError, "option order"),
        (lambda x: np.subtract.reduce(x[None], None), ValueError, "not reorderable"),
        (lambda x: np.fmax.reduce(x[:0]), ValueError, "needs `initial`"),
        (lambda x: np.add.reduceat(x, x.astype(int)), TypeError, "indices must be known"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        func.jit(function)(X[0])
