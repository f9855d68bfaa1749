"""JAX's windows, and its other small names."""

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd
from staticad import func

X = random(6, 3)
STARTS = {0: 0, 3: 3, 4: 4, 5: 4, 99: 4, -1: 4, -3: 3, -6: 0, -99: 0}  # Where a window of two rows then lies.


@pytest.mark.parametrize("wrap", [lambda f: f, func.jit], ids=["plain", "jit"])
def test_a_window_is_moved_until_it_fits(wrap):
    read = wrap(lambda i: func.dynamic_slice(X, (i, 1), (2, 2)))
    write = wrap(lambda x, i: func.dynamic_update_slice(x, np.zeros((2, 2)), np.stack([i, i * 0 + 7])))
    for start, first in STARTS.items():
        want = X.copy()
        want[first : first + 2, 1:] = 0
        assert_close(read(start), X[first : first + 2, 1:])
        assert_close(write(X, start), want)
    assert X.all()


def test_windows_are_mapped_and_differentiated():
    def total(x, starts):
        return (func.vmap(lambda i: func.dynamic_slice_in_dim(x.T, i, 2, -1))(starts) ** 2).sum()

    counts = np.bincount([first + k for first in STARTS.values() for k in range(2)])
    assert_close(func.jit(func.grad(total))(X, np.array(list(STARTS), "int32")), 2 * X * counts[:, None])
    by_update = func.grad(lambda u: (func.dynamic_update_slice_in_dim(X, u, 9, 0) * X).sum())
    assert_close(by_update(np.ones((2, 3))), X[4:])


def test_a_window_is_a_copy():
    def cleared(x):
        func.dynamic_slice(x, (1, 0), (2, 3))[:] = 0
        func.dynamic_update_slice(x, np.zeros((1, 1)), (0, 0))
        return x

    assert_close(cleared(X.copy()), X)
    assert_close(func.jit(cleared)(X), X)


@pytest.mark.parametrize("start", [1, 5, -3])
def test_a_window_in_an_unknown_batch(start):
    with sd.program_guard(main := sd.Program()):
        x = sd.data("x", [None, 3], "float64")
        window = func.dynamic_slice_in_dim(x, start, 2)
    first = STARTS.get(start, start)
    assert_close(sd.Executor().run(main, {"x": X}, [window])[0], X[first : first + 2])
    with pytest.raises((ValueError, IndexError)):
        sd.Executor().run(main, {"x": X[:1]}, [window])


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda: func.dynamic_slice(X, 1, 2), TypeError, "for each axis"),
        (lambda: func.dynamic_slice(X, (1.0, 0), (2, 2)), TypeError, "one integer"),
        (lambda: func.dynamic_slice(X, (0, 0), (7, 2)), ValueError, "does not fit"),
        (lambda: func.jit(lambda n: func.dynamic_slice(X, (0, 0), (n, 2)))(1), TypeError, "static"),
        (lambda: func.dynamic_update_slice(np.arange(3), [0.5], [0]), TypeError, "astype"),
    ],
)
def test_mistakes(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


@pytest.mark.parametrize("batch_size", [None, 4])
def test_map_stacks_the_results_of_rows(batch_size):
    def total(x):
        return func.map(lambda row: {"y": row["x"] @ row["x"]}, {"x": x}, batch_size=batch_size)["y"].sum()

    assert_close(total(X), (X**2).sum())
    assert_close(func.grad(total)(X), 2 * X)


def test_a_donated_argument_stays_as_it_is():
    x = X.copy()
    assert_close(func.block_until_ready(func.jit(lambda x: 2 * x, donate_argnums=0)(x)), 2 * X)
    assert sd.tree.all({"same": [(x == X).all()]})
    assert not sd.tree.all([True, (False,)])
