"""Every op's value and derivatives, on each dtype, place, engine and prim setting in `configs/matrix.toml`."""

import functools
import itertools
import sys
from typing import NamedTuple

import numpy as np
import pytest
from exported import Unoptimized
from helpers import DIFFERENCES, EXACT, MATRIX, TARGETS, assert_close, build, differences, feed, is_checked, random
from op_cases import CASES

import staticad as sd
from staticad.ops import ORIGINALS

ad = sd.autograd
FIRST, SECOND = "first_order_grad", "second_order_grad"
ROWS = range(len(CASES))
SMOOTH_ROWS = [row for row in ROWS if CASES[row].smooth]
NOT_EXPORTED = {"eig", "eigvals", "uniform", "rand", "randn", "standard_normal", "normal", "randint", "bernoulli"}
NOT_EXPORTED.add("batch_norm")  # The others are refused. This row is in training mode, which export turns off.


def matrix(rows, dtypes, wanted):
    """A test for each `wanted` combination, named so that `-k "softmax and float32"` selects."""
    combinations = []
    for row, dtype, (place, engine), prim in itertools.product(rows, dtypes, TARGETS, MATRIX["prim"]):
        if wanted(dtype, engine, prim) and not (engine == "c" and CASES[row].op in NOT_EXPORTED):
            parts = [CASES[row].op, str(row), dtype, type(place).__name__, engine, "prim" if prim else "orig"]
            combinations.append(pytest.param(row, dtype, place, engine, prim, id="-".join(parts)))
    return pytest.mark.parametrize(("row", "dtype", "place", "engine", "prim"), combinations)


@pytest.fixture(autouse=True)
def short_stacks(monkeypatch):
    """Paddle formats Python's whole stack for each op that it builds, and under pytest that is deep."""
    monkeypatch.setattr(sys, "tracebacklimit", 1, raising=False)


def executor_for(place, engine):
    return Unoptimized() if engine == "c" else sd.Executor(place, engine)


def packed(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def unpacked(vector, like):
    parts = np.split(vector, np.cumsum([array.size for array in like])[:-1])
    return [part.reshape(array.shape) for part, array in zip(parts, like, strict=True)]


@functools.cache
def seeds(row):
    """Weights for the output, and a direction for each input."""
    case = CASES[row]
    weights = random(*np.shape(case.reference(*case.arrays)), seed=7)
    return weights, [random(*x.shape, seed=8 + i, low=-1, high=1) for i, x in enumerate(case.arrays)]


def gradient_of(row):
    return lambda *xs: ad.vjp(CASES[row].call, xs, seeds(row)[0])[1]


def assert_within(limits, got, want):
    np.testing.assert_allclose(got, want, limits["rtol"], limits["atol"], equal_nan=False)
    assert np.shape(got) == np.shape(want)


class Expected(NamedTuple):
    jacobian_by_differences: np.ndarray
    hessian_by_differences: np.ndarray
    jacobian: np.ndarray
    hessian: np.ndarray


@functools.cache
def plain_derivatives(row):
    """The row's gradient, and its two matrices, as functions: in float64, on the NumPy engine, with prim off."""
    case, gradient = CASES[row], gradient_of(row)
    program, (xs, *outputs) = build(
        lambda *xs: (xs, gradient(*xs), [ad.Jacobian(f, xs)[:] for f in (case.call, gradient)]),
        *(array.astype("float64") for array in case.arrays),
    )
    return [sd.Executor(engine="numpy").compile(program, xs, ys) for ys in outputs]


@functools.cache
def expected(row, dtype):
    """In float64, at the row's point as rounded to `dtype`."""
    case, (gradient, matrices) = CASES[row], plain_derivatives(row)
    arrays = [array.astype(dtype).astype("float64") for array in case.arrays]
    point, limits = packed(arrays), DIFFERENCES[dtype]
    return Expected(
        differences(lambda z: case.reference(*unpacked(z, arrays)), point, limits[FIRST]["eps"]),
        # The matrix holds this gradient to the reference, so it can be differenced in its turn.
        differences(lambda z: packed(gradient(*unpacked(z, arrays))), point, limits[SECOND]["eps"]),
        *matrices(*arrays),
    )


def test_every_public_op_has_a_row():
    assert {op.name for op in ORIGINALS.values() if op.namespaces} - {case.op for case in CASES} == set()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_value_on_plain_arrays(case):
    assert_close(case.call(*case.arrays), case.reference(*case.arrays), scale=case.terms)


@pytest.mark.sampled("row")
@matrix(ROWS, MATRIX["dtypes"], lambda *combination: not is_checked(2, *combination))
def test_value_alone(row, dtype, place, engine, prim):
    case, arrays = CASES[row], [array.astype(dtype) for array in CASES[row].arrays]
    program, y = build(case.call, *arrays, prim=prim)
    [value] = executor_for(place, engine).run(program, feed(*arrays), [y])
    assert_close(value, case.reference(*(array.astype("float64") for array in arrays)), scale=case.terms)
    assert value.dtype == dtype or not case.smooth


@pytest.mark.sampled("row")
@matrix(ROWS, MATRIX["dtypes"], functools.partial(is_checked, 2))
def test_op(row, dtype, place, engine, prim):
    case, gradient, (weights, direction) = CASES[row], gradient_of(row), seeds(row)
    arrays = [array.astype(dtype) for array in case.arrays]

    def outputs(*xs):
        if not case.smooth:
            return [case.call(*xs)]
        return [
            *ad.jvp(case.call, xs, direction),
            ad.Jacobian(case.call, xs)[:],
            ad.Jacobian(gradient, xs)[:],
            *itertools.chain(*ad.vjp(gradient, xs, direction)),
        ]

    program, fetches = build(outputs, *arrays, prim=prim)
    value, *derivatives = executor_for(place, engine).run(program, feed(*arrays), fetches)
    assert_close(value, case.reference(*(array.astype("float64") for array in arrays)), scale=case.terms)
    if not case.smooth:
        return

    assert {y.dtype.name for y in (value, *derivatives)} == {dtype}
    pushed, jacobian, hessian, *rest = derivatives
    pulled, twice_pulled = packed(rest[: len(arrays)]), packed(rest[len(arrays) :])
    want = expected(row, dtype)
    assert_within(DIFFERENCES[dtype][FIRST], jacobian, want.jacobian_by_differences)
    assert_within(DIFFERENCES[dtype][SECOND], hessian, want.hessian_by_differences)
    # Differences show that the formulas are right; only these show that they keep the dtype's precision.
    assert_within(EXACT[dtype][FIRST], jacobian, want.jacobian)
    assert_within(EXACT[dtype][FIRST], pulled, weights.ravel() @ want.jacobian)
    assert_within(EXACT[dtype][FIRST], pushed.ravel(), want.jacobian @ packed(direction))
    assert_within(EXACT[dtype][SECOND], hessian, want.hessian)
    assert_within(EXACT[dtype][SECOND], twice_pulled, packed(direction) @ want.hessian)


@pytest.mark.sampled("row")
@matrix(SMOOTH_ROWS, ["float64"], functools.partial(is_checked, 4))
def test_third_and_fourth_order(row, dtype, place, engine, prim):
    case, (weights, direction) = CASES[row], seeds(row)
    arrays = [array.astype(dtype) for array in case.arrays]

    def along_the_direction(*xs):
        forward = [sd.sum(case.call(*xs) * weights)]
        reverse = forward.copy()
        for _ in range(4):
            forward.append(ad.forward_grad(forward[-1], xs, direction))
            reverse.append(sum(sd.sum(g * v) for g, v in zip(ad.grad(reverse[-1], xs), direction, strict=True)))
        return xs, forward[2:] + reverse[3:]

    program, (xs, fetches) = build(along_the_direction, *arrays, prim=prim)
    compiled, limits = executor_for(place, engine).compile(program, xs, fetches), DIFFERENCES[dtype][SECOND]
    here, ahead, behind = (
        np.array(compiled(*(x + step * v for x, v in zip(arrays, direction, strict=True))))
        for step in (0, limits["eps"], -limits["eps"])
    )
    assert_within(EXACT[dtype][SECOND], here[3:], here[1:3])
    assert_within(limits, here[1:3], (ahead - behind)[:2] / (2 * limits["eps"]))
