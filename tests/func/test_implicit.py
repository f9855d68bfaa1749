"""`custom_linear_solve` and `custom_root`, against closed forms and direct solves."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd
from staticad import func

MATRIX, SIDE = random(3, 3) + 2 * np.eye(3), random(3)


def foreign(a, b):
    """A solver that cannot be differentiated."""
    return sd.static.py_func(np.linalg.solve, [a, b], b)


def solved(a, b):
    return func.custom_linear_solve(lambda x: a @ x, b, lambda _, b: foreign(a, b), lambda _, b: foreign(a.T, b))


def cube_root(p):
    def newton(f, x):
        return sd.static.nn.while_loop(lambda x: abs(f(x)) > 1e-14, lambda x: x - f(x) / func.grad(f)(x), [x])[0]

    return func.custom_root(lambda x: x**3 - p, p * 0 + 1, newton, lambda g, y: y / g(1.0))


def in_modes(modes, f):
    for mode in modes:
        f = mode(f)
    return f


each_mix_of_modes = pytest.mark.parametrize(
    "modes", [mix for order in (1, 2, 3) for mix in itertools.product([func.jacfwd, func.jacrev], repeat=order)]
)


@each_mix_of_modes
def test_a_linear_solve_has_the_derivatives_of_a_direct_one(modes, monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy" if len(modes) == 3 else "native")

    def through(solve):
        return in_modes(modes, lambda p: solve(MATRIX * np.exp(p[0] * MATRIX.T), np.sin(SIDE * p[1])))(random(2))

    assert_close(through(solved), through(sd.linalg.solve), 1e-10)


@each_mix_of_modes
def test_a_root_has_the_derivatives_of_its_formula(modes):
    order = len(modes)
    assert_close(in_modes(modes, cube_root)(2.0), np.prod(1 / 3 - np.arange(order)) * 2 ** (1 / 3 - order))


def test_on_plain_arrays_they_only_call_the_solver():
    assert_close(solved(MATRIX, SIDE), np.linalg.solve(MATRIX, SIDE))
    assert func.custom_root(np.sin, 3.0, lambda f, x: (np.pi, "aux"), np.divide, has_aux=True) == (np.pi, "aux")


def test_in_loops_maps_and_custom_rules(func_engine):
    @func.custom_jvp
    def root(p):
        return cube_root(p)

    @root.defjvp
    def _(primals, tangents):
        slope = 3 * root(*primals) ** 2
        return root(*primals), func.custom_linear_solve(
            lambda x: slope * x, *tangents, lambda _, b: b / slope, symmetric=True
        )

    def twice(p):
        return sd.scan(lambda x, _: (cube_root(root(x)), None), p, length=2)[0]

    p = 1 + random(4)
    assert_close(func.grad(lambda p: func.vmap(twice)(p).sum())(p), p ** (1 / 81 - 1) / 81)


def test_a_failure_in_a_row_that_is_masked_spoils_nothing(func_engine):
    def loss(shared, a):
        x = func.vmap(
            lambda a: func.custom_linear_solve(lambda x: a * shared * x, 1.0, lambda f, b: b / f(1.0), symmetric=True)
        )(a)
        return sd.where(a != 0, x, 0).sum()

    assert_close(func.grad(loss)(2.0, np.array([1.0, 0.0, 4.0])), np.array(-1.25 / 4))


def test_mapped_problems_stay_apart_in_batched_and_sparse_jacobians():
    p = 1 + random(5, 1)
    slopes = p ** (-2 / 3) / 3
    mapped = func.vmap(lambda row: cube_root(row[0])[None])
    assert_close(func.batched_jacobian(mapped, p), slopes[:, None])
    sparse = func.jacobian(mapped, sparse=True)(p)
    assert sparse.nnz == 5
    assert_close(sparse.diagonal(), slopes[:, 0])


def test_a_solve_across_rows_does_not_pass_for_independent_rows():
    blocks = func.batched_jacobian(lambda x: solved(MATRIX, x), SIDE[:, None])
    assert_close(blocks[:, 0, 0], np.diag(np.linalg.inv(MATRIX)))


def test_complex_systems():
    def through(solve):
        return func.grad(lambda z: solve(MATRIX * z + np.eye(3), SIDE * z.conj() + 1j).imag.sum())(1 + 2j)

    assert_close(through(solved), through(sd.linalg.solve))


def test_reverse_mode_without_a_transposed_solver_is_refused():
    def forward_only(b):
        return func.custom_linear_solve(lambda x: MATRIX @ x, b, lambda _, b: foreign(MATRIX, b))

    assert_close(func.jacfwd(forward_only)(SIDE), np.linalg.inv(MATRIX))
    with pytest.raises(TypeError, match="needs a transpose_solve"):
        func.jacrev(forward_only)(SIDE)


def test_a_saved_root_is_differentiated_implicitly(tmp_path):
    program = sd.Program()
    with sd.program_guard(program):
        p = sd.data("p", [], "float64")
        slope = sd.autograd.grad(cube_root(p), p)
    sd.static.save_inference_model(tmp_path / "root", [p], [slope], program=program)
    loaded, _, fetches = sd.static.load_inference_model(tmp_path / "root")
    assert_close(sd.Executor().run(loaded, {"p": 8.0}, fetches)[0], np.array(1 / 12))
