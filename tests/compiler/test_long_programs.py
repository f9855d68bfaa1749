"""Programs that a Python loop has made long or wide: no pass recurses over them, and their code stays in proportion."""

import inspect
import sys

import numpy as np
import pytest
from helpers import assert_close, build, feed, random, run

import staticad as sd
from staticad.engines.native import elementwise, engine
from staticad.ir import sizes, toposort
from staticad.transforms.lower import lower

STEPS = 150


def fill(x, ops, order=range(STEPS)):
    y = ops.zeros([STEPS], "float64")
    for i in order:
        y[i] = x[i] ** 2
    return y * y[0]


def grow(x, ops):
    y = x[:1]
    for i in range(STEPS):
        y = ops.concat([y, x[i : i + 1] + y[:1]])
    return y


def shrink(x, ops):
    x = x[:, None] * x
    for _ in range(STEPS - 2):
        x = x[1:, 1:]
    return x * 2


def turn(x, ops):
    x = x.reshape([15, 10])
    for _ in range(STEPS):
        x = x.T[::-1]
    return x * 2


def thin(x, ops):
    for _ in range(STEPS):
        x = x[::2]
    return x


@pytest.fixture
def shallow_stack():
    run(sd.sin, np.ones(2), any_batch=True)  # Imports need a deep one.
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 200)
    yield
    sys.setrecursionlimit(limit)


@pytest.fixture
def sources(monkeypatch):
    """The text of each program that is compiled."""
    seen, compiled = [], engine.machine_code
    monkeypatch.setattr(engine, "machine_code", lambda source, *rest: seen.append(source) or compiled(source, *rest))
    return seen


@pytest.mark.parametrize("chain", [fill, grow, shrink, turn, thin])
def test_no_pass_recurses_along_a_chain(chain, shallow_stack):
    x = random(STEPS)
    assert_close(run(lambda x: chain(x, sd), x, any_batch=chain is thin, engine="native"), chain(x, np))


@pytest.mark.parametrize("step", [1, 2])
def test_the_gradients_of_many_elements_add_up_in_few_nodes(step):
    def gradient(x):
        return sd.autograd.grad(sum(x[i] * float(i) for i in range(0, len(weights), step)), x)

    weights = np.arange(2.0 * STEPS) * (np.arange(2 * STEPS) % step == 0)
    program, slope = build(gradient, weights)
    assert sum(node.shape == weights.shape for node in toposort(lower([slope._node], optimize=True))) < 15
    assert_close(sd.Executor(engine="native").run(program, feed(weights), [slope])[0], weights)


def test_many_pieces_of_unknown_length_share_one_kernel(sources):
    pieces = [random(i % 4, 2, seed=i) for i in range(300)]
    assert_close(run(lambda *xs: sd.concat(xs), *pieces, any_batch=True, engine="native"), np.concatenate(pieces))
    assert sources[0].count("define void @map") == 1


def test_running_totals_stay_short_and_right():
    lengths = [sizes.symbol(f"n{i}") + i % 2 for i in range(1000)]
    totals = list(sizes.running_totals(lengths))
    assert max(len(total.terms) for total in totals[1:]) < 50
    values = {f"n{i}": i % 7 for i in range(1000)}
    assert list(sizes.evaluate_all(totals, values)) == [0, *np.cumsum([i % 7 + i % 2 for i in range(999)])]
    assert sizes.substitute(totals[-1], values) == sizes.evaluate(totals[-1], values)


@pytest.mark.parametrize(("inner", "shift", "outer"), [(2, 1, 2), (3, -4, 5), (4, 0, -3), (-2, 3, 2)])
def test_nested_quotients_keep_their_value(inner, shift, outer):
    size = ((sizes.symbol("n") - 5) // inner + shift) // outer
    assert [sizes.evaluate(size, {"n": n}) for n in range(40)] == [
        ((n - 5) // inner + shift) // outer for n in range(40)
    ]


def test_very_many_long_functions_share_their_code(sources, native_executor, monkeypatch):
    def many(x, ops):
        return [ops.sin(x + i) * ops.pow(x, x) + ops.exp(x * i) for i in range(8)]

    monkeypatch.setattr(elementwise, "_MOST_INLINED", 2)
    x = random(1000)
    program, outputs = build(lambda x: many(x, sd), x, any_batch=True)
    assert_close(native_executor.run(program, feed(x), outputs), many(x, np))
    assert "@shared.sin" in sources[0]


def test_the_gradient_of_a_long_chain_of_steps():
    slope = run(lambda x: sd.autograd.grad(sd.sum(thin(x, sd)), x), random(9), any_batch=True, engine="native")
    assert slope.tolist() == [1, 0, 0, 0, 0, 0, 0, 0, 0]
