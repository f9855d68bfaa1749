"""Reading and assigning by computed indices, against NumPy."""

import numpy as np
import pytest
from helpers import assert_close, engines, random, run

import staticad as sd
from staticad import func

ALL = slice(None)
I, J = np.array(-2), np.array(1)  # noqa: E741
REPEATING, GRID = np.array([3, -1, 3, 23, 0]), np.array([[0], [2]])
INDICES = [
    (I,),
    (I, slice(1, None)),
    (I, 0, J),
    (ALL, J, None),
    (I, ALL, J),
    (0, slice(None, None, -2), GRID),
    (None, REPEATING, slice(2), -1),
    (REPEATING, ..., GRID),
    (ALL, GRID, ..., np.array([1, 1, 0])),
    (slice(3, 9, 2), ALL, 1),
    (np.arange(60) % 7, J),
    (REPEATING[:0],),
]


def with_arrays(index, arrays):
    remaining = iter(arrays)
    return tuple(next(remaining) if isinstance(item, np.ndarray) else item for item in index)


def assigned(x, index, value):
    x = x + 0
    x[index] = value
    return x


@engines
@pytest.mark.parametrize("computed", [True, False], ids=["computed", "constant"])
def test_indices_pick_and_assign_as_in_numpy_and_the_last_write_has_the_derivative(computed, engine):
    x, weights = random(24, 4, 3), random(24, 4, 3, seed=1)
    arrays = [item for index in INDICES for item in index if isinstance(item, np.ndarray)]
    want = []
    for index in INDICES:
        value = random(*x[index].shape, seed=2)
        winners = assigned(np.full(x.shape, -1), index, np.arange(value.size).reshape(value.shape))
        by_value = np.bincount(winners[winners >= 0], weights[winners >= 0], value.size).reshape(value.shape)
        want += [x[index], assigned(x, index, value), weights * (winners < 0), by_value]

    def program(x, *given):
        remaining, outputs = iter(given if computed else arrays), []
        for written in INDICES:
            index = with_arrays(written, remaining)
            value = sd.assign(random(*x[index].shape, seed=2))
            value.stop_gradient = False
            y = assigned(x, index, value)
            outputs += [x[index], y, *sd.autograd.grad(sd.sum(y * weights), [x, value])]
        return outputs

    for got, expected in zip(run(program, x, *arrays, engine=engine), want, strict=True):
        assert_close(got, expected)


@pytest.mark.parametrize(("count", "length"), [(100, 1000), (200, 1000), (200, 20_000)])
def test_the_last_of_many_repeats_wins_in_a_long_table(count, length):
    x, value = random(length), random(count, seed=1)
    index = np.random.default_rng(0).integers(-40, 40, count)
    assert_close(func.jit(assigned)(x, index, value), assigned(x, index, value))


@pytest.mark.parametrize("length", [4, 40])
@pytest.mark.parametrize("start", [np.zeros, random])
def test_scatter_replaces_the_named_rows_by_their_sums(length, start):
    x, index, updates = np.outer(start(length), [1, 2]), np.array([1, -1, 1]), random(3, 2)
    want = assigned(x, index, 0)
    np.add.at(want, index, updates)
    assert_close(func.jit(lambda i, u: sd.scatter(x, i, u, overwrite=False))(index, updates), want)


def test_what_is_overwritten_leaks_no_nan():
    def f(x, i):
        return sd.sum(assigned(sd.sqrt(x), i, 1.0) ** 3)

    x, i = np.array([4.0, -1.0, 1.0]), np.array(1)
    for mode in (func.jacfwd, func.jacrev):
        assert_close(mode(f)(x, i), [3, 0, 1.5])
        assert_close(mode(func.grad(f))(x, i), np.diag([0.375, 0, 0.75]))
