"""`check_nan`, `explain`, `profile` and the spy plot."""

import re

import numpy as np
import pytest
from helpers import build, engines, feed, modes, random
from matplotlib.figure import Figure

import staticad as sd
from staticad.autograd import grad

X = np.array([[0.0, 1.0], [2.0, 3.0]])


def rooted_in_a_loop(x):
    return grad(sd.static.nn.while_loop(lambda i, y: i < 70, lambda i, y: (i + 1, sd.sqrt(y)), [0, x])[1], x)


FAULTS = [
    (lambda x: sd.sum(sd.log(x - 1) @ x), "made by log"),
    (lambda x: grad(sd.sqrt(x), x), "made by div, in the derivative of sqrt"),
    (lambda x: grad(grad(x**1.5, x), x), "in the derivative of pow"),
    (lambda x: sd.where(x > 1, sd.log(x - 1), sd.exp(x * 800))[0], "made by exp"),
    (lambda x: (sd.log(x) + sd.sqrt(2.5 - x))[1], "made by sqrt"),
    (lambda x: sd.linalg.inv(x * 0).sum(0), "made by (lu_)?solve, in inv"),
    (lambda x: sd.nn.functional.softmax(x / (x - 1)), "made by div, in divide"),
    (rooted_in_a_loop, "in the derivative of sqrt"),
]


@engines
@modes
@pytest.mark.parametrize(("f", "message"), FAULTS)
def test_check_nan_finds_the_op_and_its_line(f, message, prim, engine):
    program, y = build(f, X, prim=prim, any_batch=f is rooted_in_a_loop)
    line = f.__code__.co_firstlineno + (f is rooted_in_a_loop)
    with pytest.raises(FloatingPointError, match=rf'{message}\n.*test_debugging.py", line {line}$'):
        sd.Executor(engine=engine, check_nan=True).run(program, feed(X), [y])


def test_check_nan_lets_masked_values_pass_and_protects_parameters(program):
    x, w = sd.data("x", [None], "float64"), sd.create_parameter([], "float64", "w")
    loss = sd.sum(sd.where(x > 0, sd.log(x), x) * w)
    sd.optimizer.SGD().minimize(loss)
    executor = sd.Executor(check_nan=True)
    executor.run(program, {"x": [-1.0, 0, 1]}, [loss])
    before = w.numpy()
    with pytest.raises(FloatingPointError, match=r"new value of 'w' has nan.*value of 'x'"):
        executor.run(program, {"x": [np.nan]})
    assert w.numpy() == before


def poisson(x, w):
    u = sd.tanh(sd.tanh(x @ w[:2]) @ w).sum(1, keepdim=True)
    return grad(sd.mean(sd.autograd.laplacian(u, x) ** 2), w)


@modes
def test_explain_names_modes_kernels_and_scratch(prim):
    program, y = build(poisson, random(5000, 2), random(32, 32), prim=prim)
    text = sd.Executor(engine="native").explain(program, [y])
    assert re.search(r"test_debugging.py:\d+ laplacian: Taylor mode to order 2: 4 values", text)
    assert re.search(
        r"grad: reverse mode\n(.*\n)*.*region of 5000 rows, in tiles of \d+ with [\d.]+ kB of scratch", text
    )
    assert "Taylor" not in sd.Executor(engine="numpy").explain(*build(poisson, random(5, 2), random(3, 3)))


def test_a_profile_accounts_for_all_time_by_the_users_lines_and_takes_no_step(program):
    w = sd.create_parameter([32, 32], "float64")
    sd.optimizer.SGD().minimize(sd.sum(sd.tanh(sd.data("x", [None, 32], "float64") @ w)))
    before = w.numpy()
    by_line, by_kernel = sd.Executor(engine="native").profile(program, {"x": random(500, 32)}).split("By kernel")
    for table in (by_line, by_kernel):
        assert sum(map(float, re.findall(r"([\d.]+)%", table))) == pytest.approx(100, abs=1)
    assert re.search(r"test_debugging.py:\d+ the derivative of matmul", by_line)
    assert re.search(r"product \[.*test_debugging.py", by_kernel)
    np.testing.assert_array_equal(w.numpy(), before)
    with pytest.raises(TypeError, match="feed must be a dict"):
        sd.Executor(engine="native").profile(program, [w])


def test_the_spy_plot_shows_each_entry_in_its_colour(program):
    jacobian = sd.Jacobian(lambda x: sd.concat([sd.sum(x * x)[None], x[1:] * x[0]]), sd.data("x", [30]))
    axes = jacobian.spy(Figure().subplots())
    assert axes.get_title() == "88 non-zeros, 3 colours (two-way colouring)"
    points = np.vstack([marks.get_offsets() for marks in axes.collections])
    assert sorted(map(tuple, points[:, ::-1])) == list(zip(*jacobian.sparsity().nonzero(), strict=True))
    assert len(np.unique(np.vstack([marks.get_facecolors() for marks in axes.collections]), axis=0)) == 3
