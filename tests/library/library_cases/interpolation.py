import numpy as np

from library_cases import case, cases, methods

_ARRAYS = {
    "k": np.array([-1.0, -0.55, 0.05, 0.36, 0.68, 1.0, 1.4]),  # Knots for w.
    "q": np.array([[-0.4, 0.3, 0.52], [0.62, 0.83, 1.6]]),  # Around and between the knots x.
    "P": np.array([[0.3, 0.25], [0.62, 0.85], [0.8, 0.5]]),
}

_OBJECTS = {
    "CubicSpline(k, w)": "f(q), f(s), f(q, 1), f(q, 3), f(q, 4), f(q, extrapolate=False), f.c",
    "CubicSpline(x, T, 2)": "f(q), f.derivative(2)(s / 2), f.antiderivative(2)(q), f.integrate(1.1, s / 2)",
    "CubicSpline(x, v, extrapolate='periodic')": "f.integrate(-s, 3 * s), f.antiderivative()(q)",
    "CubicSpline([0, 1, 2, 4], [1, 3, 2, 5])": "f(q), f.derivative()(s), f.integrate(s, 2)",
    "BSpline(np.concatenate([k, 2 + x]), w, 3)": "f(q), f(s, 2), f(q, 4), f(q, extrapolate=False)",
    "BSpline(k, R, 2, 'periodic', axis=1)": "f(q), f(q, 1)",
    "make_interp_spline([0, 1, 2, 4], [1, 3, 2, 5], 2)": "f(q), f.derivative()(s)",
    "InterpolatedUnivariateSpline([0, 0.4, 1, 1.5], [1, 3, 2, 5], ext=3)": "f(q), f(q, 1), f(q, ext='zeros'), f(s)",
    "RegularGridInterpolator((x, x[::-1]), M)": "f(P), f(P[0]), f((q[:, 1:2], P[:, 1]), 'nearest')",
}
# A call, and the values of `o` for which it is made.
_OPTIONS = {
    "CubicSpline(x, v, bc_type=o)(q)": "'natural', 'clamped', ((2, s), (1, -s)), ((1, 2), (2, s))",
    "CubicSpline(x[:o], v[:o])(q)": "2, 3",
    "CubicSpline(x[:o], v[:o], bc_type=('not-a-knot', 'natural'))(q)": "2, 3",
    "CubicSpline(k[-o - 1 :], np.concatenate([R.T[:o], R.T[:1]]), bc_type='periodic')(q)": "1, 2, 4",
    "interp1d(y, R, o, fill_value='extrapolate')(q)": "'linear', 'nearest', 'previous', 'next', 0, 3",
    "interp1d([0, 1, 2, 4], [1, 3, 2, 5], o, bounds_error=False)(q)": "'linear', 'cubic', 'nearest-up'",
    "interpn((k[:2], k[2:5]), T, P - [1, 0], bounds_error=False, fill_value=o)": "None, s",
}
_CALLS = """
    sp.interpolate.CubicSpline(x, z)(q), sp.interpolate.CubicHermiteSpline(x, R, M[:3], axis=-1)(q)
    sp.interpolate.Akima1DInterpolator([0, 1, 2, 4], [1, 3, 2, 5])(q), sp.interpolate.PPoly(R[:, :3], x[::-1])(q)
    sp.interpolate.PchipInterpolator(k, w)(q), sp.interpolate.PchipInterpolator(x, T, -1)(q, 1)
    sp.interpolate.pchip_interpolate(x, x**3, q, [0, 1]), sp.interpolate.pchip_interpolate(x[:2], v[:2], q)
    sp.interpolate.splev(q, (k, w, 2), 1), sp.interpolate.splev(x / 3, (k, [v, y], 2), ext=1)
    sp.interpolate.interp1d(k, w)(x), sp.interpolate.interpn([k], w, x)
    sp.interpolate.interp1d(x, R.T, axis=0, bounds_error=False, fill_value=(s, v[:3]))(q)
    sp.interpolate.RegularGridInterpolator(([0, 1], [0, 1, 3]), [[1, 2, 4], [0, 5, 3]])(P)
"""

CASES = [
    *(methods(f"sp.interpolate.{made}", calls, **_ARRAYS) for made, calls in _OBJECTS.items()),
    *(case(f"[sp.interpolate.{call} for o in ({options})]", **_ARRAYS) for call, options in _OPTIONS.items()),
    *cases(_CALLS, **_ARRAYS),
]
