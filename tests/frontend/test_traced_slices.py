"""Slices with traced bounds, against NumPy."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, build, engines, feed, random

import staticad as sd
import staticad.numpy as snp
from staticad import func

X, ROWS = random(6, 5, 7), np.array([3, 0, 3])

INDICES = {
    "one": lambda i, j: np.s_[i : i + 3],
    "around": lambda i, j: np.s_[..., i - 1 : 2 + i],
    "several": lambda i, j: np.s_[i : i + 2, :, j : j + 3],
    "blocks": lambda i, j: np.s_[:, i * 2 : (i + 1) * 2, None],
    "written twice": lambda i, j: np.s_[(i * j) // 2 + 1 : (i * j) // 2 + 4, 1],
    "from the end": lambda i, j: np.s_[-j - 3 : -j, ::2],
    "steps": lambda i, j: np.s_[i : i + 5 : 2, j + 2 : j - 1 : -1],
    "beside an integer": lambda i, j: np.s_[j, i : i + 2, 4],
    "beside arrays": lambda i, j: np.s_[ROWS, i : i + 2, ROWS + j],
    "empty": lambda i, j: np.s_[i:i],
}


@pytest.mark.sampled("name")
@pytest.mark.parametrize("name", INDICES)
@pytest.mark.parametrize("integer", [int, np.int32, np.array])
def test_reads_writes_and_derivatives(name, integer, func_engine):
    def f(x, i, j):
        index, written = INDICES[name](i, j), x.copy()
        written[index] = x[index] ** 2
        return x[index], written

    def everything(x, i, j):
        slope = func.grad(lambda x: sum(y.sum() for y in f(x, i, j)))(x)
        return *f(x, i, j), x.at[INDICES[name](i, j)].add(1.0), slope

    index, added, slope = INDICES[name](1, 2), X.copy(), np.ones(X.shape)
    np.add.at(added, index, 1.0)
    slope[index] = 2 * X[index]
    np.add.at(slope, index, 1.0)
    for got, want in zip(func.jit(everything)(X, integer(1), integer(2)), [*f(X, 1, 2), added, slope], strict=True):
        assert_close(got, want)


@pytest.mark.parametrize(("distance", "step"), [(1, 1), (3, 1), (5, 1), (4, 2), (5, 3), (-2, -1), (-4, -2)])
def test_every_start_gives_numpys_elements_or_an_error(distance, step, func_engine):
    x, read = np.arange(5.0), func.jit(lambda x, i: x[i : i + distance : step])
    for i in range(-9, 9):
        want, positions = x[i : i + distance : step], range(i, i + distance, step)
        if all(-5 <= n < 5 for n in positions) and (i < 0) == (i + distance < 0):
            assert read(x, i).tolist() == want.tolist()
        else:
            with pytest.raises(IndexError, match="leaves its axis"):
                read(x, i)


def test_in_loops_and_maps():
    x, starts = random(12), np.arange(10)
    windows = np.lib.stride_tricks.sliding_window_view(x, 3)
    assert_close(func.vmap(lambda x, i: x[i : i + 3], (None, 0))(x, starts), windows)
    guarded = func.vmap(lambda i: func.cond(i < 10, lambda: snp.asarray(x)[i : i + 3].sum(), lambda: 0.0))
    assert_close(guarded(np.arange(12)), [*windows.sum(1), 0, 0])

    def squares(x):
        def step(i, out):
            part = out[3 * i : 3 * i + 3]
            part += x[i : i + 3] ** 2
            return out

        return func.fori_loop(0, 10, step, snp.zeros(30))

    assert_close(func.jit(squares)(x), windows.ravel() ** 2)
    assert_close(func.hessian(lambda x: squares(x).sum())(x), np.diag([2.0, 4, *[6] * 8, 4, 2]))


def test_a_view_stays_where_it_was_taken():
    def f(x, i):
        view = x[i : i + 4]
        i += 1
        x *= 2
        view.reshape(2, 2)[0] = 0
        return x, view

    for got, want in zip(func.jit(f)(np.arange(6.0), np.array(1)), f(np.arange(6.0), np.array(1)), strict=True):
        assert_close(got, want)


@engines
def test_unknown_lengths_in_a_saved_program(engine, tmp_path):
    def f(x, i):
        half = x.shape[0] // 2
        y = x * 1
        y[i : i + 1] = 0
        return y[i * half : (i + 1) * half]

    program, y = build(f, X, np.array(1), any_batch=True)
    inputs = [program.named(name) for name in ("x0", "x1")]
    sd.static.save_inference_model(tmp_path / "window", inputs, [y], program=program)
    loaded, _, fetches = sd.static.load_inference_model(tmp_path / "window")
    executor = sd.Executor(engine=engine)
    for n, i in itertools.product([2, 6], [0, 1]):
        assert_close(executor.run(loaded, feed(X[:n], np.array(i)), fetches)[0], f(X[:n], i))
    with pytest.raises(IndexError):
        executor.run(loaded, feed(X, np.array(2)), fetches)


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        (lambda i, j: np.s_[i:], TypeError, "length that is known"),
        (lambda i, j: np.s_[:i], TypeError, "length that is known"),
        (lambda i, j: np.s_[i : i + j], TypeError, "length that is known"),
        (lambda i, j: np.s_[i // 2 : j // 2 + 1], TypeError, "length that is known"),
        (lambda i, j: np.s_[i / 1 : i / 1 + 1], TypeError, "one integer"),
        (lambda i, j: ROWS[i : i + 2], TypeError, r"to_tensor\(array\)\[index\]"),
        (lambda i, j: np.s_[i : i - 2], ValueError, "against its step"),
        (lambda i, j: np.s_[i : i + 7], IndexError, "does not fit"),
    ],
)
def test_a_mistake_says_what_to_do(index, error, message):
    with pytest.raises(error, match=message):
        func.jit(lambda x, i, j: x[index(i, j)])(X, 1, 2)
