"""The table of cases for `staticad.numpy` and `staticad.scipy`, with a file for each family of functions.

A case is an expression. `np` and `sp` in it are the libraries under test, and `onp` is always NumPy itself. The names
in `ARRAYS`, and those that the case adds, are its traced arguments. The real libraries give the reference.
"""

import importlib
import pkgutil
from dataclasses import dataclass

import numpy as np

_RANDOM = np.random.default_rng(0)


def _signed(*shape):
    return _RANDOM.uniform(0.2, 1.2, shape) * np.resize([1, -1, -1, 1, 1], shape)


def _complex(*shape):
    return _signed(*shape) + 1j * np.flip(_signed(*shape))


_M, _Z = _signed(4, 4) + 2 * np.eye(4), _complex(4, 4) + 2 * np.eye(4)
ARRAYS = {
    "s": np.float64(0.7),
    "x": np.array([0.2, 0.45, 0.7, 0.9]),  # Ascending, and between 0 and 1.
    "y": np.array([0.8, 0.15, 0.55, 0.35]),
    "v": _signed(4),
    "w": _signed(7),
    "M": _M,
    "S": _M @ _M.T,  # Positive definite.
    "R": _signed(3, 4),
    "T": _signed(2, 3, 4),
    "i": np.array([2, 0, 3, 2]),
    "b": np.array([True, False, True, True]),
    "z": _complex(4),
    "Z": _Z,
    "H": _Z @ _Z.conj().T,  # Positive definite.
}


@dataclass(frozen=True, eq=False)
class Case:
    code: str
    arrays: dict
    smooth: bool  # Whether derivatives are held to differences of the reference.
    tolerance: float  # Of values in float64, relative to the largest.
    widens: bool  # Whether the reference's dtype on float32 arguments comes from integers or Python's numbers.

    def __str__(self):
        return self.code


def case(code, *, smooth=True, tolerance=1e-12, widens=False, **arrays):
    compiled = compile(f"lambda: ({code})", "<case>", "eval").co_consts[0]
    names = _names(compiled)
    used = {name: array for name, array in (ARRAYS | arrays).items() if name in names}
    assert used, f"{code} has no traced argument"
    return Case(code, used, smooth, tolerance, widens)


def _names(code):
    nested = (_names(inner) for inner in code.co_consts if hasattr(inner, "co_names"))
    return set(code.co_names).union(*nested)


def cases(lines, **options):
    """One for each line."""
    return [case(line.strip(), **options) for line in lines.strip().splitlines()]


def methods(made, calls, **options):
    """A case for an object, which `calls` names `f`."""
    return case(f"[({calls}) for f in [{made}]]", **options)


def every_case():
    families = (importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [each for family in families for each in family.CASES]
