"""Print docs/numpy-names.md: the functions of `staticad.numpy` and `staticad.scipy` that take traced values."""

import importlib

import staticad.scipy
from staticad.scipy.stats._distributions import LAWS, Distribution

HEAD = """# NumPy's and SciPy's names

These take traced values. Any other name works on plain arrays alone. See [coming from NumPy](from-numpy.md).
The page is made by `python -m tools.numpy_names`.
"""
SERIES = ["polynomial", "chebyshev", "legendre", "laguerre", "hermite", "hermite_e"]


def is_built(value):
    """A function has a body, a distribution has a law, and a class has a recipe or is staticad's own."""
    if isinstance(value, Distribution):
        return value._name in LAWS
    if hasattr(value, "_recipe"):
        return value._recipe.build is not None
    if hasattr(value, "theirs"):
        return value.body is not None
    return (value if isinstance(value, type) else type(value)).__module__.startswith("staticad.")


def page():
    rows = ["| Module | Names |", "|---|---|"]
    of_scipy = sorted(f"scipy.{module}" for module in [*staticad.scipy.__all__, "spatial.distance"])
    series = [f"numpy.polynomial.{family}" for family in SERIES]
    for name in ["numpy", "numpy.linalg", "numpy.fft", *series, *of_scipy]:
        module = importlib.import_module(f"staticad.{name}")
        built = [f"`{public}`" for public in sorted(module.__all__) if is_built(getattr(module, public))]
        if built:
            rows.append(f"| `{name}` | {' '.join(built)} |")
    return "\n".join([HEAD, *rows])


if __name__ == "__main__":
    print(page())
