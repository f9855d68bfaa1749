"""A custom rule serves the other mode only if it is provably linear."""

import numpy as np
import pytest
from helpers import assert_close

import staticad as sd
from staticad import func
from staticad.static.nn import cond, while_loop

A = np.array([[1.0, 0.3], [0.2, 0.6]])
X, T = np.array([1.0, 2.0]), np.array([0.5, -2.0])


def iterate(a, b):
    def step(y, error):
        residual = b - a @ y
        return y + residual, sd.max(sd.abs(residual))

    return while_loop(lambda y, error: error > 1e-14, step, [np.zeros(2), 1.0])[0]


@func.custom_jvp
def solve(a, b):
    return iterate(a, b)


solve.defjvp(lambda ab, dots: (solve(*ab), sd.linalg.solve(ab[0], dots[1] - dots[0] @ solve(*ab))))


@func.custom_vjp
def foreign_solve(b):
    return sd.static.py_func(lambda b: np.linalg.solve(A, b), b, b)


foreign_solve.defvjp(
    lambda b: (foreign_solve(b), None), lambda _, g: (sd.static.py_func(lambda g: np.linalg.solve(A.T, g), g, g),)
)


@func.custom_jvp
def straight_through(x):
    return sd.round(x)


straight_through.defjvp(lambda primals, tangents: (straight_through(*primals), tangents[0]))


def with_jvp(rule):
    f = func.custom_jvp(sd.sin)
    f.defjvp(lambda primals, tangents: (sd.sin(primals[0]), rule(primals[0], tangents[0])))
    return f


def with_vjp(rule):
    f = func.custom_vjp(sd.sin)
    f.defvjp(lambda x: (sd.sin(x), x), lambda x, g: (rule(x, g),))
    return f


def halving(x, t):
    return while_loop(lambda x, t: x.sum() > 1, lambda x, t: (x / 2, A @ t), [x, t])[1]


LINEAR = {
    "fixed steps": (
        lambda x, t: sd.scan(lambda y, _: (y + t - A @ y, None), np.zeros(2), length=60)[0],
        np.linalg.inv(A),
    ),
    "a stop by the primals": (halving, A @ A),
    "a branch by the primals": (lambda x, t: cond(x[0] > 0, lambda: t * x, lambda: np.zeros(2)), np.diag(X)),
    "zeros of any spelling": (lambda x, t: sd.stack([t[1], 0 * x[0]]) + sd.zeros([1, 2], "float64")[0], np.eye(2, k=1)),
    "a derivative": (lambda x, t: func.jvp(lambda x: sd.maximum(x * x, 2), (x,), (t,))[1], np.diag([0, 4.0])),
    "a solver with a rule": (lambda x, t: solve(A + 0 * x, t), np.linalg.inv(A)),
}
NOT_LINEAR = {
    "a stop by the tangents": (lambda x, t: iterate(A, t), np.linalg.solve(A, T)),
    "a branch by the tangents": (lambda x, t: cond(t[0] > 0, lambda: t, lambda: -t), T),
    "affine": (lambda x, t: t + x, T + X),
    "an affine start": (lambda x, t: sd.scan(lambda y, _: (y / 2 + t, None), x, length=1)[0], X / 2 + T),
    "an affine branch": (lambda x, t: cond(x[0] > 0, lambda: x, lambda: t), X),
    "padded": (lambda x, t: sd.concat([t[:1], np.ones(1)]), np.array([0.5, 1])),
    "no tangent": (lambda x, t: sd.cos(x), np.cos(X)),
    "a square after a loop": (lambda x, t: sd.scan(lambda y, _: (2 * y, None), t, length=1)[0] ** 2, 4 * T**2),
    "a square in a checkpoint": (lambda x, t: func.checkpoint(lambda t: t * t)(t), T**2),
    "rounded": (lambda x, t: straight_through(t), np.round(T)),
}


@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_rule_serves_both_modes(name, func_engine):
    rule, matrix = LINEAR[name]
    for mode in (func.jacfwd, func.jacrev):
        assert_close(mode(with_jvp(rule))(X), matrix, 1e-12)
    assert_close(func.jacfwd(with_vjp(rule))(X), matrix.T, 1e-12)


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_any_other_rule_serves_its_own_mode_and_is_refused_in_the_other(name):
    rule, value = NOT_LINEAR[name]
    assert_close(func.jvp(with_jvp(rule), (X,), (T,))[1], value, 1e-12)
    with pytest.raises(TypeError, match="linear in its tangents"):
        func.grad(lambda x: with_jvp(rule)(x).sum())(X)
    with pytest.raises(TypeError, match="linear in its cotangents"):
        func.jvp(with_vjp(rule), (X,), (T,))


def test_a_rule_may_call_a_foreign_solver_with_a_rule():
    assert_close(func.jacrev(with_jvp(lambda x, t: foreign_solve(t)))(X), np.linalg.inv(A))


def test_a_jacobian_finds_the_mode_that_an_iterative_rule_serves():
    f = with_jvp(lambda x, t: iterate(A, t))
    assert_close(func.jacobian(lambda x: f(x).sum())(X), np.linalg.inv(A).sum(0), 1e-12)
    assert_close(func.jacobian(f, sparse=True)(X).toarray(), np.linalg.inv(A), 1e-12)
