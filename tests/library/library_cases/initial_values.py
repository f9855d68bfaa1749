from library_cases import cases

CASES = cases(
    """
    sp.integrate.solve_ivp(lambda t, u: -s * u, (0, 0.1), x, t_eval=[0.05], rtol=1e-10, atol=1e-12).y
    sp.integrate.odeint(lambda u, t: -u, s, [0, 0.1], rtol=1e-12, atol=1e-13)
    """,
    tolerance=1e-9,
)
