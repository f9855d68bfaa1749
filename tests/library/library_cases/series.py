from library_cases import cases

FAMILIES = {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "laguerre": "lag",
    "hermite": "herm",
    "hermite_e": "herme",
}
CASES = cases(
    "\n".join(
        f"np.polynomial.{module}.{short}val(R, w), np.polynomial.{module}.{short}vander(x, 4)"
        for module, short in FAMILIES.items()
    )
) + cases("""
    np.polynomial.legendre.legval(z, R), np.polynomial.legendre.legval(x, R, tensor=False)
    np.polynomial.chebyshev.chebval(x, s), np.polynomial.chebyshev.chebval(0.3, v)
    np.polynomial.hermite.hermvander(s, 0)
""")
