"""The arrays that `staticad.numpy` makes of plain values in a trace, used as NumPy's own would be."""

import copy
import functools
import pickle

import numpy as onp
import pytest
import scipy.interpolate
import scipy.linalg
import scipy.sparse
from helpers import assert_close, random

import staticad as sd
import staticad.numpy as snp
from staticad import func
from staticad.static.nn import cond, while_loop

X = random(4)


@pytest.fixture(autouse=True)
def plain_engine(monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


def through_views_taken_before(np, x):
    table = np.zeros((4, 4))
    views = [table.T, table.reshape(2, 8), table.ravel()[::5], np.flip(table), *np.split(table, 2), table.diagonal()]
    views += [np.broadcast_to(table[0], (2, 4)), np.moveaxis(table, 0, 1)[1], table.view(), np.squeeze(table[:1])]
    table[3] = 7
    views[2][:] = x
    views[0][1] += x
    views[5][0, :2] *= x[:2]
    return table, views


def beside_copies(np, x):
    table = np.ones((2, 4))
    copies = [table.copy(), table.T.ravel(), table[[0]], copy.deepcopy(table), np.array(table), table + 0]
    table[0] = x
    return table, copies, [bool(each.all()) for each in copies]


def by_rows_and_names(np, x):
    table = np.arange(8.0).reshape(2, 4)
    alias = np.asarray(table)
    for row in table:
        row *= x
    alias -= 1
    table.flat[::3] = x[0]
    return table, alias


def in_fortran_order(np, x):
    table = np.zeros((2, 4), order="F")
    table[0] = x
    return table, table.ravel("F")


def complex_parts(np, x):
    z = np.zeros(4, complex)
    pairs = z.view(float)
    z.real = x
    z.imag[1:] = x[1:] ** 2
    return z, pairs


def by_functions(np, x):
    a, b, c, d = np.zeros((4, 4)), np.empty(4), np.ones(4), np.zeros_like(x)
    np.fill_diagonal(a, x)
    b.fill(x[0])
    np.multiply(x, 2, out=c)
    d.put([2, 0], x[:2])
    return a, b, c, d


def as_masks_and_numbers(np, x):
    mask = np.ones_like(x, dtype=bool)
    mask[1] = False
    grid = np.linspace(0, 1, 4)
    weights = np.where(grid > 0.5, 2.0, 1.0) if grid.max() == 1 and 0 in grid else None
    return x[mask], x[np.nonzero(grid)], x * weights, x[: int(np.sum(mask))], x.reshape(np.array([2, 2]))


def at_traced_indices(np, x):
    table, i = np.arange(12.0).reshape(4, 3), x.argmax()
    row, other = table[i], table[x.argmin()]
    table[i][1] = x[0]
    table[:, 0] = -1
    other += row
    return table, row, other, np.asarray(X)[i]


def plainly_under_a_traced_view(np, x):
    table = np.zeros((4, 2))
    row = table[x.argmax()]
    table += 1
    table[x.argmin()] = table[x.argmax()] * 3
    return table, row


def with_real_scipy(np, x):
    grid = np.linspace(1, 2, 4)
    matrix = scipy.sparse.diags_array(grid).tocsr()
    known = [scipy.linalg.expm(np.eye(4) / 2), scipy.interpolate.CubicSpline(grid, grid**2)(grid / 2), matrix @ grid]
    return [x @ each for each in (*known, grid @ matrix, pickle.loads(pickle.dumps(grid)))]


def with_a_new_shape(np, x):
    table = np.zeros(8)
    table.shape = 2, 4
    table[1] = x
    return table


@pytest.mark.parametrize(
    "f",
    [
        through_views_taken_before,
        beside_copies,
        by_rows_and_names,
        in_fortran_order,
        complex_parts,
        by_functions,
        as_masks_and_numbers,
        at_traced_indices,
        plainly_under_a_traced_view,
        with_real_scipy,
        with_a_new_shape,
    ],
)
def test_they_do_what_numpys_do(f):
    sd.testing.assert_tree_all_close(func.jit(functools.partial(f, snp))(X), f(onp, X.copy()), rtol=1e-14)


def test_in_loops_and_branches():
    def step(carry, i):
        scratch = snp.zeros(2)
        scratch[0], scratch[1] = carry[i - 1], 1
        carry[i] = scratch.sum() * weights[i] + weights[:2].sum()
        return carry, scratch

    def f(x):
        nonlocal weights
        weights = snp.arange(4.0)
        start = snp.zeros(4)
        start[0] = x[0]
        filled, _ = sd.scan(step, start, snp.arange(1, 4))
        doubled = while_loop(lambda a: a.sum() < 20, lambda a: [2 * a], [snp.ones(4)])[0]
        return filled, doubled, cond(x[0] > 0, lambda: weights[1:], lambda: snp.zeros(3)), bool(weights[1] == 1)

    weights = None
    filled, doubled, chosen, is_still_known = func.jit(f)(onp.ones(4))
    assert_close([filled, doubled], [[1, 3, 9, 31], [8] * 4])
    assert chosen.tolist() == [1, 2, 3] and is_still_known


def in_a_loop(write):
    def f(x):
        table = snp.zeros((2, 4))
        sd.scan(lambda carry, t: (carry, write(table, t) and None), 0.0, x)
        return table

    return f


def in_a_branch(x):
    table = snp.zeros(4)
    cond(x[0] > 0, lambda: table.__setitem__(0, 1.0) or 0.0, lambda: 0.0)
    return table + x


def under_a_plain_alias(x):
    table = snp.zeros(4)
    alias = onp.asarray(table)[1:]
    table[:] = x
    return alias


def under_a_view_of_its_bits(x):
    table = snp.zeros(4)
    bits = table.view("int64")
    table[:] = x
    return bits + 1


def reshaped_in_fortran_order(x):
    table = snp.zeros((2, 4), order="F")
    table[0] = x
    table.reshape(-1)[0] = 1
    return table + 1


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (in_a_loop(lambda table, t: table.__setitem__(0, t)), ValueError, "outside this loop"),
        (in_a_loop(lambda table, t: table[0].__setitem__(0, t)), ValueError, "outside this loop"),
        (in_a_loop(lambda table, t: table[0].__iadd__(1) is None), ValueError, "outside this loop"),
        (in_a_loop(lambda table, t: table.fill(1)), ValueError, "outside this loop"),
        (in_a_loop(lambda table, t: snp.add.at(table, 0, 1)), ValueError, "outside this loop"),
        (in_a_branch, ValueError, "escaped"),
        (under_a_plain_alias, TypeError, "shares its elements"),
        (under_a_view_of_its_bits, ValueError, "cannot follow"),
        (reshaped_in_fortran_order, ValueError, "layout"),
        (lambda x: snp.asarray(X).__setitem__(0, x[0]), TypeError, "cannot hold"),
        (lambda x: snp.broadcast_to(snp.zeros(4), (2, 4)).__setitem__(0, x), ValueError, "read-only"),
        (lambda x: snp.zeros(4, "uint8").__setitem__(0, x[0]), TypeError, "uint8"),
        (lambda x: snp.zeros(4, int).__iadd__(x), TypeError, "cannot be stored"),
    ],
)
def test_what_would_differ_from_numpy_is_an_error(f, error, message):
    with pytest.raises(error, match=message):
        func.jit(f)(X)


def test_results_are_plain_and_leftovers_are_zeros():
    made = func.jit(lambda x: (snp.eye(2), snp.empty(3), snp.empty_like(X)))(X)
    assert [type(each) for each in made] == [onp.ndarray] * 3
    assert not made[1].any() and not made[2].any()


def test_kept_in_a_cache_across_traces():
    grid = functools.cache(lambda n: snp.linspace(0, 1, n))

    def f(x):
        inner, _ = sd.scan(lambda c, i: (c + grid(4)[i] * x[i], None), 0.0, onp.arange(4))
        return inner + (grid(4)[:, None][x.argmax()] * 0 + grid(4)[::-1] * x).sum()

    for _ in range(2):
        assert_close(func.grad(f)(X), onp.ones(4))
    assert_close(func.jit(lambda g: 2 * g)(grid(4)), 2 * onp.linspace(0, 1, 4))
    assert type(grid(4) + 1) is onp.ndarray


def test_filled_under_every_transform():
    def f(x):
        table = snp.eye(2)
        table[0, 1] = x[0] * x[1]
        return (table @ table).sum()

    assert_close(func.vmap(func.grad(f))(onp.stack([X, 2 * X])), onp.outer([2, 4], [X[1], X[0], 0, 0]))


def test_in_a_program(program):
    x = sd.data("x", [None, 2], "float64")
    table, like, unknown = snp.zeros((2, 2)), snp.ones_like(x[0]), snp.zeros(x.shape)
    table[0][1] = x.sum()
    unknown[:, 0] = x[:, 1]
    fetched = sd.Executor().run(program, {"x": X.reshape(2, 2)}, [table, like, unknown, snp.arange(2) / x.shape[0]])
    wanted = [[[0, X.sum()], [0, 0]], [1, 1], [[X[1], 0], [X[3], 0]], [0, 0.5]]
    for got, want in zip(fetched, wanted, strict=True):
        assert_close(got, want)


def test_a_jit_function_sees_the_traced_values_written_to_an_array_that_it_closes_over():
    def twice(x):
        shift = snp.zeros(2)
        shifted = func.jit(lambda y: (y + shift).sum())
        before = shifted(x)
        shift[0] = 3 * x[1]
        return before + shifted(x)

    assert func.grad(twice)(onp.ones(2)).tolist() == [2, 5]
