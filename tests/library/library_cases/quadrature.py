from library_cases import cases

CASES = cases("""
    sp.integrate.trapezoid(R, x), sp.integrate.trapezoid(z, dx=s), sp.integrate.trapezoid(R, M[:3], axis=0)
    sp.integrate.cumulative_trapezoid(R, x), sp.integrate.cumulative_trapezoid(T, dx=s, axis=1, initial=0)
    sp.integrate.simpson(w, (w**2).cumsum()), sp.integrate.simpson(R, x)
    [sp.integrate.simpson(T, dx=s, axis=axis) for axis in range(3)]
    sp.integrate.fixed_quad(lambda t, k: np.sin(k[:, None] * t), 0, s, (x,), n=4)[0]
""")
CASES += cases("sp.integrate.quad(lambda t: np.sin(s * t), 0, 2 * s)[0]", tolerance=1e-9)
