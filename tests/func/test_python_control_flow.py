"""Python's own `if` and `while` on values, under the derivatives that are not within `jit`."""

import math

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd
from staticad import func
from staticad.runtime.peeking import Peeker


def root(a):
    x = a if a > 1 else 1 + 0 * a
    while abs(x * x - a) > 1e-14:
        x = (x + a / x) / 2
    return x


@pytest.mark.parametrize("a", [4.0, 0.25])
@pytest.mark.usefixtures("func_engine")
def test_every_derivative_follows_the_path_taken(a):
    first, second = 0.5 * a**-0.5, -0.25 * a**-1.5
    got = [func.grad(root)(a), func.jacfwd(root)(a), func.jvp(root, (a,), (1.0,))[1], func.vjp(root, a)[1](1.0)[0]]
    assert_close([*got, func.linearize(root, a)[1](1.0)], [first] * 5, 1e-9)
    got = [func.grad(func.grad(root))(a), func.hessian(root)(a), func.jet(root, (a,), ([1.0, 0.0],))[1][1]]
    assert_close(got, [second] * 3, 1e-9)


def test_builtins_that_compare_or_count():
    def f(x):
        weights, order = [2, 3, 5], sorted(x)
        return max(x) * weights[np.argmin(x)] + order[1] ** int(x[0]) + sum(x[i] for i in range(np.sum(x > 1)))

    assert_close(func.grad(f)(np.array([2.5, 0.5, 4.0])), [5 + 1, 1, 3])


def test_a_test_sees_writes_and_views():
    def f(x):
        y = x.copy()
        view = y[1:]
        y[1] = -x[0]
        return view[0] ** 2 if view[0] < 0 and not np.isnan(y).any() else y[0]

    assert_close(func.grad(f)(np.array([3.0, 1])), [6, 0])


def test_a_loop_that_tests_a_derivative():
    def lowest(a):
        slope, x = func.grad(lambda x: np.exp(x) - a * x), 0.0 * a
        while abs(slope(x)) > 1e-13:
            x = x - slope(x) / func.grad(slope)(x)
        return x

    assert_close(func.grad(lowest)(3.0), 1 / 3, 1e-9)


def test_a_derivative_through_values_that_were_tested_before():
    def f(a):
        def cube(x):
            square = x * x
            return square * x if square * x > 0 else x

        return a * a if func.grad(cube)(a) > 11 else a

    assert [func.grad(f)(a) for a in (2.0, 1.5)] == [4, 1]


def test_a_test_of_compiled_parts():
    def f(x):
        total = sd.scan(lambda c, row: (c + row, None), 0.0, func.jit(np.square)(x))[0]
        inner = func.checkpoint(lambda t: t if t > 1 else -t)
        return inner(total + func.vmap(np.sin)(x).sum() * 0)

    assert_close(func.grad(f)(np.ones(2)), [2, 2])
    assert_close(func.grad(f)(np.full(2, 0.5)), [-1, -1])


@pytest.mark.parametrize("slope", [func.grad, lambda f: lambda x: func.vjp(f, x)[1](1.0)[0]])
def test_the_run_has_the_draws_that_were_tested(slope):
    def f(x):
        draw = sd.randn([], "float64")
        return x * draw if draw > 0 else -x * draw

    slopes = [float(slope(f)(1.0)) for _ in range(12)]
    assert min(slopes) > 0
    assert len(set(slopes)) == len(slopes)


def test_a_state_is_tested_as_it_is_then_and_written_once():
    count = sd.nn.State(0.0)

    def f(x):
        count.value += 1
        return x * x if count.value > 1 else x

    assert [func.grad(f)(3.0) for _ in range(2)] == [1, 6]
    assert count.numpy() == 2


def test_each_test_of_a_loop_computes_one_step(monkeypatch):
    counts, needed = [], Peeker._needed
    monkeypatch.setattr(Peeker, "_needed", lambda *given: counts.append(len(needed(*given)[0])) or needed(*given))

    def f(x):
        while x.sum() > 1e-3:
            x = 0.9 * x
        return x.sum()

    assert_close(func.grad(f)(np.ones(2)), np.full(2, 0.9**73))
    assert max(counts) < 12


def branching(x):
    return x if x > 0 else -x


@pytest.mark.parametrize(
    "call",
    [
        lambda: func.jit(func.grad(branching))(1.0),
        lambda: func.grad(func.jit(branching))(1.0),
        lambda: func.grad(lambda a: func.jit(lambda x: x if a > 0 else -x)(a))(1.0),
        lambda: func.vmap(func.grad(branching))(random(2)),
        lambda: func.grad(lambda a: sd.scan(lambda c, _: (branching(c), None), a, length=2)[0])(1.0),
    ],
)
def test_where_one_trace_serves_many_values_it_is_an_error(call):
    with pytest.raises(TypeError, match=r"(?s)cond.*while_loop.*test_python_control_flow"):
        call()


def test_what_would_drop_a_derivative_stays_an_error():
    for f in (float, math.sin):
        with pytest.raises(TypeError, match="no value"):
            func.grad(f)(1.0)
    with pytest.raises(ValueError, match="ambiguous"):
        func.grad(lambda x: x[0] if x > 0 else x[1])(np.ones(2))


def piecewise(x):
    y, positive = 0 * x, x > 0
    y[positive] = np.log(x[positive])
    y[~positive] += x[~positive] ** 2
    return y.sum()


TABLE = np.array([5.0, 6, 7])


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (piecewise, lambda x: np.where(x > 0, 1 / x, 2 * x)),
        (lambda x: TABLE[x > 0] @ x[x > 0], lambda x: TABLE * (x > 0)),
        (lambda x: np.outer(x, TABLE)[x > 0, 1:].sum(), lambda x: 13 * (x > 0)),
        (lambda x: TABLE[np.argsort(x)] @ x, lambda x: TABLE[np.argsort(x)]),
    ],
)
def test_masks_and_positions_have_values(f, slope):
    for x in np.array([[1.0, -2, 3], [-1, 4, 2], [-3, -1, -2]]):
        assert_close(func.grad(f)(x), slope(x))
    with pytest.raises(TypeError, match=r"where\(mask|to_tensor\(array\)|has no value"):
        func.jit(func.grad(f))(x)


def test_text_shows_a_value_where_there_is_one():
    shown = []

    def f(x):
        shown.append(f"{x * x:.2f}")
        return x * x

    assert func.grad(f)(1.5) == 3 and shown == ["2.25"]
    with pytest.raises(TypeError, match=r"use static\.Print"):
        func.jit(f)(1.5)


def test_no_function_of_ours_takes_a_shortcut_at_a_traced_option():
    with pytest.raises(TypeError, match="sigmoid_focal_loss"):
        func.grad(lambda gamma: sd.nn.functional.sigmoid_focal_loss(random(2, 2), np.eye(2), gamma=gamma))(0.0)


def test_a_transpose_cannot_test_its_argument():
    with pytest.raises(TypeError, match="no value"):
        func.linear_transpose(branching, 1.0)(1.0)
    scaled = func.grad(lambda a: func.linear_transpose(lambda x: x * branching(a), 1.0)(a)[0])
    assert scaled(-3.0) == 6


@func.custom_jvp
def forward_root(a):
    return root(a)


@forward_root.defjvp
def _(primals, tangents):
    y = forward_root(*primals)
    return y, (tangents[0] / (2 * y) if y > 1 else 7 * y * tangents[0])


@func.custom_vjp
def reverse_root(a):
    return root(a)


reverse_root.defvjp(lambda a: (reverse_root(a),) * 2, lambda y, g: (g / (2 * y) if y > 1 else 7 * y * g,))


@pytest.mark.parametrize("f", [forward_root, reverse_root])
def test_a_custom_function_and_its_rule_test_their_primals(f):
    assert_close([func.grad(f)(4.0), func.grad(f)(0.25), func.vjp(f, 4.0)[1](1.0)[0]], [0.25, 3.5, 0.25], 1e-9)
    assert_close([func.grad(func.grad(f))(a) for a in (4.0, 0.25)], [-1 / 32, 24.5], 1e-9)
    assert_close(func.grad(lambda a: f(f(a)))(16.0), 1 / 32, 1e-9)
    # Afterwards, what was seen inside must not pass for constants.
    assert [func.grad(lambda a: a * a if func.grad(func.grad(f))(a) > 24 else a)(a) for a in (4.0, 0.25)] == [1, 0.5]
    for served_by_one_trace in (func.jit(f), lambda a: func.vmap(f)(a * np.ones(2))[0]):
        with pytest.raises(TypeError, match="no value"):
            func.grad(served_by_one_trace)(4.0)


def test_rules_that_call_each_other_test_their_primals():
    sin, cos = func.custom_jvp(lambda x: np.sin(x) if x else x), func.custom_jvp(lambda x: np.cos(x))
    sin.defjvps(lambda t, y, x: t * cos(x) if cos(x) > 0 else 0 * t)
    cos.defjvps(lambda t, y, x: -t * sin(x) if sin(x) > 0 else 0 * t)
    assert_close([func.grad(sin)(1.0), func.grad(sin)(2.0), func.hessian(sin)(1.0)], [np.cos(1), 0, -np.sin(1)])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda f, x, t: branching(t), "no value"),
        (lambda f, x, t: t * f(-x), "only with the primals"),
        (lambda f, x, t: t * branching(f(-x)), "no value"),
        (lambda f, x, t: t * branching(func.grad(f)(x)), "no value"),
    ],
)
def test_a_rule_cannot_test_what_this_call_does_not_fix(rule, message):
    f = func.custom_jvp(branching)
    f.defjvps(lambda t, y, x: rule(f, x, t))
    with pytest.raises(TypeError, match=message):
        func.grad(f)(1.0)


def test_text_is_no_test_of_a_value():
    shown = []
    double = func.custom_jvp(lambda x: shown.append(f"{x}") or 2 * x)
    double.defjvps(lambda t, y, x: double(t))
    assert func.grad(double)(1.5) == 2 and shown == ["1.5"]
