"""Loops and branches on the Paddle engine and in exported programs, against the NumPy engine."""

import numpy as np
import pytest
from control.test_control_flow import X, branching, functions, newton, recurrent, swapping
from helpers import assert_close, build, feed, random, run
from test_paddle import assert_engines_agree, reloaded

import staticad as sd
from staticad import func
from staticad.autograd import forward_grad, grad
from staticad.static.nn import cond, while_loop

pytestmark = pytest.mark.filterwarnings("ignore:no variable in your model")


@functions
def test_value_and_gradient(f):
    assert_engines_agree(lambda x: [f(x), grad(f(x), x)], X)


@pytest.mark.parametrize("f", [swapping, newton, branching], ids=lambda f: f.__name__)
def test_second_order(f):
    assert_engines_agree(lambda x: [grad(grad(f(x), x)[1], x)], X)


def test_rows_go_their_own_ways():
    assert_engines_agree(lambda rows: [func.vmap(func.grad(newton))(rows)], np.array([X, 40 * X]))


def test_unknown_and_empty_sizes_pass_through():
    def f(xs, h):
        def step(h, x):
            return cond(x[0] > 0.7, lambda: sd.sin(h * x), lambda: h + x), (h.T, x > 0.7, x[:0])

        last, (hs, flags, nothing) = sd.scan(step, h, xs, reverse=True)
        return [last, hs, flags, nothing, *grad(sd.sum(last) + sd.sum(hs**2), [xs, h])]

    program, outputs = build(f, random(1, 3), random(1, 3), any_batch=True)
    for steps, rows in [(4, 2), (0, 2), (3, 0), (1, 1)]:
        arrays = feed(random(steps, 3), random(rows, 3, seed=1))
        results = [sd.Executor(engine=e).run(program, arrays, outputs) for e in ("paddle", "numpy")]
        for got, want in zip(*results, strict=True):
            assert_close(got, want)


def test_a_full_tape_grows():
    def f(x):
        return grad(while_loop(lambda i, y: i < 150, lambda i, y: (i + 1, y * x), [0, x])[1], x)

    assert_close(run(f, np.array(1.01), engine="paddle"), 151 * 1.01**150)


def test_a_failed_check_ends_a_loop_but_not_from_a_branch_that_is_not_taken():
    with pytest.raises(IndexError):
        run(lambda x: while_loop(lambda i: x[i] > 0, lambda i: i + 1, [0]), X, engine="paddle")
    program, y = build(lambda x, i: cond(i != 3, lambda: x[i], lambda: -x[0]), X, np.array(0))
    call = sd.Executor(engine="paddle").compile(program, ["x0", "x1"], y)
    assert_close(call(X, 3)[0], -X[0])
    with pytest.raises(IndexError):
        call(X, 4)


def test_an_exported_loop_survives_saving(tmp_path):
    def f(x):
        return [grad(recurrent(x) + branching(x), x), forward_grad(newton(x), x)]

    program, outputs = build(f, X)
    call = reloaded(sd.interop.to_paddle(program, "x0", outputs), tmp_path)
    for x in (X, X[::-1].copy()):
        for got, want in zip(call(x), run(f, x, engine="numpy"), strict=True):
            assert_close(got, want)


def test_what_paddle_cannot_hold_is_refused_with_its_line():
    program, y = build(lambda x: grad(newton(x), x), X)
    with pytest.raises(NotImplementedError, match=r"(?s)while_loop.*tape.*test_control_flow.py"):
        sd.interop.to_paddle(program, "x0", y)
    with pytest.raises(NotImplementedError, match=r"(?s)py_func.*test_paddle_control_flow.py"):
        run(lambda x: sd.static.py_func(np.sin, x, x), X, engine="paddle")
