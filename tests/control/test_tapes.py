"""Reverse mode through long `while_loop`s: tapes that grow during a run, and checkpoints."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, build, feed, random

import staticad as sd
from staticad import func
from staticad.autograd import grad
from staticad.ir import Graph
from staticad.static.nn import cond, while_loop
from staticad.transforms.control import is_tape
from staticad.transforms.lower import lower

X = random(3)


@pytest.fixture(params=["native", "numpy", "cuda"])
def executor(request):
    if request.param != "cuda":
        return sd.Executor(engine=request.param)
    request.getfixturevalue("simulated")
    return sd.Executor(sd.CUDAPlace(0))


def power(y, a, steps, wrap=lambda body: body):
    """`y * a ** steps`."""
    return while_loop(lambda i, _: i < steps, wrap(lambda i, y: (i + 1, y * a)), [0, y])[1]


def test_a_full_tape_repeats_no_work(executor):
    calls = []

    def noted(x):
        calls.append(x.copy())
        return x

    def f(x):
        before = sd.static.py_func(noted, sd.detach(x), x)
        return grad(sd.sum(power(x * before, 1 + x / 100, 300)), x)

    program, gradient = build(f, X)
    for count in (1, 2):
        [got] = executor.run(program, feed(X), [gradient])
        assert_close(got, X * (1 + X / 100) ** 299 * (1 + 3.01 * X))
        assert len(calls) == count


def test_a_tape_grows_inside_a_branch_inside_a_scan(executor):
    counts = np.array([150, 0, 70, 3])  # The backward pass meets the longer loops later.

    def f(x):
        def step(y, n):
            return cond(n > 0, lambda: power(y, 1 + x / 100, n), lambda: 2 * y), y

        last, earlier = sd.scan(step, sd.ones_like(x), counts)
        return grad(sd.sum(last) + sd.sum(earlier[1]), x)

    program, gradient = build(f, X)
    a = 1 + X / 100
    assert_close(executor.run(program, feed(X), [gradient])[0], 4.46 * a**222 + 1.5 * a**149)


@pytest.mark.parametrize(
    "executor", ["native", "numpy", pytest.param("cuda", marks=pytest.mark.exhaustive)], indirect=True
)
def test_the_stacked_tapes_of_an_inner_loop_are_laid_out_again(executor):
    counts = np.array([5, 70, 2, 140])

    def f(x):
        def row(table, n):
            def cell(i, table):
                table[i + 1] = table[i] * x[0]
                return i + 1, table

            table = while_loop(lambda i, _: i < n, cell, [0, table])[1]
            table[0] = table[n]
            return table, None

        return grad(sd.scan(row, sd.ones([10_000], "float64"), counts)[0][0], x)

    program, gradient = build(f, X[:1])
    assert_close(executor.run(program, feed(np.array([1.01])), [gradient])[0], [217 * 1.01**216])


def test_a_tape_grows_for_the_backward_loop_alone(executor):
    def f(y, a):
        return grad(grad(power(y, a, 300), y), a)

    program, mixed = build(f, np.array(2.0), np.array(1.01))
    assert_close(executor.run(program, feed(np.array(2.0), np.array(1.01)), [mixed])[0], 300 * 1.01**299)


def on_the_body(y, a, steps):
    return power(y, a, steps, func.checkpoint)


def around_the_loop(y, a, steps):
    return func.checkpoint(power)(y, a, steps)


@pytest.mark.parametrize("loop", [power, on_the_body, around_the_loop])
def test_every_order_and_rows_of_different_lengths(loop):
    steps, a = np.array([0, 1, 3, 2500]), 1 + random(4) / 1000

    def f(a, n):
        return loop(sd.ones_like(a), a, n)

    def derivatives(a):
        first = func.grad(lambda a: sd.sum(func.vmap(f)(a, steps)))(a)
        second = func.vmap(func.grad(func.grad(f)))(a, steps)
        return first, second, func.jacfwd(func.grad(func.grad(f)))(a[-1], steps[-1])

    first, second, third = func.jit(derivatives)(a)
    assert_close(first, steps * a ** (steps - 1))
    assert_close(second, steps * (steps - 1) * a ** (steps - 2))
    assert_close(third, 2500 * 2499 * 2498 * a[-1] ** 2497)


@pytest.mark.parametrize("loop", [on_the_body, around_the_loop])
def test_checkpoints_take_far_less_memory_than_the_steps(loop):
    steps, a = 40_000, 1 + random(200) / 100_000

    def slopes(a):
        return func.grad(lambda a: sd.sum(loop(sd.ones_like(a), a, steps)))(a)

    second = func.jit(lambda a, scale: func.grad(lambda a: sd.sum(slopes(a)))(a * scale))
    tracemalloc.start()
    try:
        got = second(a, 1.0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_close(got, steps * (steps - 1) * a ** (steps - 2))
    assert peak < steps * a.nbytes / 4


def test_checkpointed_steps_draw_the_same_numbers_in_both_passes():
    def f(x):
        body = func.checkpoint(lambda i, y, draws: (i + 1, y + x * (u := sd.rand([], "float64")), draws + u))
        _, y, draws = while_loop(lambda i, *_: i < 400, body, [0, x * 0, x * 0])
        return grad(y, x), draws

    program, outputs = build(f, np.array(1.0))
    slope, draws = sd.Executor().run(program, feed(np.array(1.0)), outputs)
    assert_close(slope, draws)
    assert 170 < draws < 230


def test_a_checkpoint_keeps_no_scalar_of_every_step_either():
    def f(x):
        body = func.checkpoint(lambda t, y: (t + 1, y * sd.cos(t)))
        return grad(sd.sum(while_loop(lambda t, _: t < 99, body, [0.0, x])[1]), x)

    graph = Graph.of(lower([build(f, np.ones(5000))[1]._node], optimize=True))
    shapes = [type.shape for node in graph.all_nodes() for type in node.types]
    assert max(sum(is_tape(str(n)) for n in shape) for shape in shapes) == 1
