"""What the table cannot say of interpolation: objects that outlive a trace, checks in a run, and refusals."""

import pickle

import numpy as np
import pytest
import scipy.interpolate
import scipy.sparse.linalg

import staticad as sd
from staticad import func
from staticad.scipy import interpolate

X, Y = np.array([0.0, 1.0, 2.5, 3.0, 4.0]), np.array([1.0, 3.0, 2.0, 5.0, 4.0])


@pytest.fixture
def plain_engine(monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


def test_an_object_of_plain_data_is_scipys_and_takes_traced_points(plain_engine):
    ours, theirs = pickle.loads(pickle.dumps(interpolate.CubicSpline(X, Y))), scipy.interpolate.CubicSpline(X, Y)
    assert isinstance(ours, scipy.interpolate.CubicSpline)
    np.testing.assert_array_equal(ours(X / 2), theirs(X / 2))
    np.testing.assert_array_equal(ours.solve(2.5), theirs.solve(2.5))
    np.testing.assert_allclose(func.grad(ours.antiderivative())(1.7), theirs(1.7))
    ours.extrapolate = False
    assert np.isnan(func.value_and_grad(ours)(5.0)).all()


def test_a_spline_keeps_the_values_that_it_was_made_of(plain_engine):
    def f(y):
        y = y.copy()
        curves = interpolate.CubicSpline(X, y), interpolate.interp1d(X, y, assume_sorted=True)
        y[:] = 0
        return [curve(1.0) for curve in curves]

    np.testing.assert_allclose(func.jit(f)(Y), [3, 3])


@pytest.mark.parametrize("kind", ["linear", "nearest", "nearest-up", "previous", "next", "zero", "cubic"])
def test_at_the_knots_and_midway(kind, plain_engine):
    points = np.concatenate([X, (X[1:] + X[:-1]) / 2])
    got = func.jit(interpolate.interp1d(X, Y, kind))(points)
    np.testing.assert_allclose(got, scipy.interpolate.interp1d(X, Y, kind)(points))


def test_a_repeated_knot_is_a_jump(plain_engine):
    ramps = interpolate.interp1d([0, 1, 1, 2, 2], [0, 1, 5, 7, 9])
    np.testing.assert_allclose(func.vmap(func.value_and_grad(ramps))(np.array([0.5, 1, 2])), [[0.5, 5, 9], [1, 2, 0]])


def test_a_flat_stretch_has_finite_derivatives(plain_engine):
    slopes = func.grad(lambda y: interpolate.PchipInterpolator(X, y)(2.0))(np.array([1.0, 1, 1, 1, 2]))
    np.testing.assert_allclose(slopes.sum(), 1)


def test_cubic_on_a_grid(plain_engine):
    """SciPy's default solver stops at an error of 1e-6, so the reference takes a direct one."""
    grid, values = (X, X[:4] ** 2), np.random.default_rng(0).normal(size=(5, 4, 2))
    points = np.array([[0.3, 7.0], [3.9, 0.2]])
    theirs = scipy.interpolate.RegularGridInterpolator(grid, values, "cubic", solver=scipy.sparse.linalg.spsolve)
    got = func.jit(lambda grid, values: interpolate.interpn(grid, values, points, "cubic"))(grid, values)
    np.testing.assert_allclose(got, theirs(points), rtol=1e-12)
    slopes = func.jacfwd(interpolate.RegularGridInterpolator(grid, values, "cubic"))(points[0])
    np.testing.assert_allclose(slopes[..., 1], theirs(points[0], nu=(0, 1)), rtol=1e-12)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda s: interpolate.interp1d(X, Y)(5 * s), "outside the range"),
        (lambda s: interpolate.interpn((X, X), np.outer(Y, Y), (1.0, 5 * s))[()], "outside the range"),
        (lambda s: interpolate.UnivariateSpline(X, Y, ext="raise")(5 * s), "outside the range"),
        (lambda s: interpolate.CubicHermiteSpline(X - s * (X == 3), Y, Y)(0.5), "finite and increasing"),
        (lambda s: interpolate.CubicSpline(X, (s > 0.5) * X * s, bc_type="periodic")(0.5), "must be equal"),
    ],
)
@pytest.mark.sampled("f")
def test_bad_values_fail_the_run(f, message, func_engine):
    for function in (func.jit(f), func.jit(func.grad(f))):
        assert np.isfinite(function(0.25))
        with pytest.raises(ValueError, match=message):
            function(1.0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda y: interpolate.Akima1DInterpolator(X, y), "Akima1DInterpolator: it is not built"),
        (lambda y: interpolate.KroghInterpolator(X, Y)(y), "KroghInterpolator: it is not built"),
        (lambda y: interpolate.CubicSpline(X, y).roots(), "CubicSpline.roots: it is not built"),
        (lambda y: interpolate.CubicSpline(X, Y).solve(y[0]), "CubicSpline.solve: it is not built"),
        (lambda y: interpolate.interp1d(X, Y, "quadratic")(y), "interp1d: kind=2 is not built"),
        (lambda y: interpolate.interpn([X], y, [1.0], "pchip"), "method='pchip' is not built"),
        (lambda y: setattr(interpolate.CubicSpline(X, y), "extrapolate", False), "extrapolate cannot be changed"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(TypeError, match=message):
        func.jit(call)(Y)


def test_in_a_program_with_an_unknown_number_of_points(plain_engine):
    program = sd.Program()
    with sd.program_guard(program):
        y, points = sd.data("y", [5], "float64"), sd.data("points", [None], "float64")
        curve = interpolate.CubicSpline(X, y).derivative()
        results = [curve(points), curve(X / 2)]
        assert {type(result) for result in results} == {type(y)}
    for got in sd.Executor().run(program, {"y": Y, "points": X / 2}, results):
        np.testing.assert_allclose(got, scipy.interpolate.CubicSpline(X, Y)(X / 2, 1))
