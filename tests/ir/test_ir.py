"""Symbolic sizes, closed sub-graphs, the printer and the checker."""

import operator

import numpy as np
import pytest

from staticad import prims
from staticad.engines import NumpyEngine
from staticad.ir import FLOAT32, FLOAT64, Body, Graph, Op, TensorType, placeholder, sizes
from staticad.ir.checker import InvalidGraphError, check
from staticad.ir.printer import show

VECTOR = TensorType((2,), FLOAT64)


@pytest.mark.parametrize("seed", range(40))
def test_size_arithmetic_agrees_with_integers(seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 9, (2, 30))
    known = [(sizes.symbol("m"), points[0]), (sizes.symbol("n"), points[1]), *((k, np.full(30, k)) for k in (1, 3))]
    operations = [(operator.add, np.add), (operator.sub, np.subtract), (operator.mul, np.multiply)]
    operations += [(sizes.maximum, np.maximum), (sizes.minimum, np.minimum), (lambda a, b: a // 2, lambda a, b: a // 2)]
    for _ in range(6):
        symbolic, numeric = operations[rng.integers(len(operations))]
        (a, a_values), (b, b_values) = (known[i] for i in rng.integers(len(known), size=2))
        known.append((symbolic(a, b), numeric(a_values, b_values)))
        assert [sizes.evaluate(known[-1][0], {"m": m, "n": n}) for m, n in points.T.tolist()] == known[-1][1].tolist()
        assert not sizes.at_most(a, b) or (a_values <= b_values).all()
        assert not sizes.differ(a, b) or (a_values != b_values).all()


def test_sizes_have_a_normal_form():
    m, n = sizes.symbol("m"), sizes.symbol("n")
    assert (m + n) * (m - n) + n * n == m * m
    assert (6 * m * n) // (2 * n) == 3 * m
    assert n - sizes.minimum(1, n) == sizes.maximum(n - 1, 0)
    assert not sizes.differ(m, n)


class Call(Op):
    def infer(self, *inputs, bodies):
        return bodies[0].outputs[0].type


def test_a_sub_graph_captures_outer_values_as_inputs():
    outer, inner = placeholder(VECTOR, "outer"), placeholder(VECTOR, "inner")
    scale = prims.exp(outer)
    [body], captured = prims.close_bodies([Body([inner], [inner * scale])])
    assert captured == [scale]
    called = Graph.of([Call("call").bind(outer, *captured, bodies=(body,))])
    check(called)
    assert show(called).splitlines()[2:6] == [
        "%2: float64[2] = call(outer, %1)",
        "  body:",
        "    input inner: float64[2]",
        "    input %1: float64[2]",
    ]
    inlined, x = Graph.of(body.inline([outer, *captured])), np.array([1.0, 2.0])
    np.testing.assert_array_equal(NumpyEngine().compile(inlined).specialize({})([x]), [x * np.exp(x)])


def test_the_checker_finds_an_open_sub_graph_and_a_wrong_type():
    outer, inner = placeholder(VECTOR), placeholder(VECTOR)
    with pytest.raises(InvalidGraphError, match="not closed"):
        check(Graph.of([Call("call").bind(outer, bodies=(Graph((inner,), (inner * outer,)),))]))
    damaged = -outer
    damaged.types = (TensorType((2,), FLOAT32),)
    with pytest.raises(InvalidGraphError, match="does not follow"):
        check(Graph.of([damaged]))
