from library_cases import cases

CASES = cases(
    """
    sp.optimize.root(lambda u, p: u**3 + u - p * u[::-1] - 1, np.ones(4), args=(x,), tol=1e-13).x
    sp.optimize.fsolve(lambda u: u**3 + u - s, 1.0, xtol=1e-10), sp.optimize.fixed_point(lambda u: x * np.cos(u), y)
    sp.optimize.brentq(lambda e: e - s * np.sin(e) - 1, 0, 4), sp.optimize.bisect(lambda e: e**3 - s, 0, 4, xtol=1e-15)
    sp.optimize.newton(lambda u: u**3 - x, y + 1), sp.optimize.root_scalar(lambda u: u**3 - s, bracket=(0, 2)).root
    """,
    tolerance=1e-9,
    widens=True,
)
# SciPy finds where a minimum is to about half of the digits, which is too few for differences.
CASES += cases(
    """
    sp.optimize.minimize(lambda u: np.sum(np.exp(u) - x * u), y, tol=1e-9).x
    sp.optimize.minimize_scalar(lambda u: np.exp(u) - s * u).x
    sp.optimize.least_squares(lambda p: p[0] * np.exp(p[1] * x) - y, [1, 1], ftol=1e-15, xtol=1e-15, gtol=1e-15).x
    sp.optimize.curve_fit(lambda t, a, b: a * t + b, x, y, sigma=x)
    """,
    smooth=False,
    tolerance=1e-6,
    widens=True,
)
