"""Every case of the table against the real library: in value, shape and dtype, in derivatives, and in a batch."""

import functools
import importlib
import re

import numpy as np
import pytest
from library_cases import every_case

import staticad as sd
from staticad import func, tree
from staticad.numpy import _mirror

CASES = every_case()
each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_smooth_case = pytest.mark.parametrize("case", [case for case in CASES if case.smooth], ids=str)
NARROW = {"float64": "float32", "complex128": "complex64"}
STEP = 1e-3


class Package:
    def __init__(self, name):
        self._name = name

    def __getattr__(self, module):
        return importlib.import_module(f"{self._name}.{module}")


def libraries(prefix):
    return {"np": importlib.import_module(f"{prefix}numpy"), "sp": Package(f"{prefix}scipy"), "onp": np}


def function_of(case, prefix):
    """From the case's arguments to a flat list of its results."""
    written = eval(f"lambda {', '.join(case.arrays)}: ({case.code})", libraries(prefix))
    if prefix:
        return lambda *arrays: tree.leaves(written(*arrays))
    return lambda *arrays: [np.asarray(y) for y in tree.leaves(written(*(x.copy() for x in arrays)))]


def assert_same(got, want, tolerance, *, dtypes=True):
    assert len(got) == len(want)
    for a, b in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        assert a.shape == b.shape
        assert a.dtype == b.dtype or not dtypes
        largest = np.abs(b[np.isfinite(b)] * 1.0).max(initial=0)
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * largest)


class Line:
    """The floating-point results along a line through the case's floating-point arguments."""

    def __init__(self, case):
        random, self._arrays = np.random.default_rng(1), list(case.arrays.values())
        self._directions = [self._direction(random, name, x) for name, x in case.arrays.items()]
        self.ours, self.theirs = (self._along(function_of(case, prefix)) for prefix in ("staticad.", ""))

    @staticmethod
    def _direction(random, name, x):
        if x.dtype.kind not in "fc":
            return None
        direction = random.uniform(-1, 1, x.shape) + (1j * random.uniform(-1, 1, x.shape) if x.dtype.kind == "c" else 0)
        return 0.1 * (direction + direction.conj().T if name in ("S", "H") else direction)

    def _along(self, function):
        def along(t):
            pairs = zip(self._arrays, self._directions, strict=True)
            moved = [x + (t > 1) if d is None else x + t * d for x, d in pairs]  # Integers are traced too.
            return [y for y in function(*moved) if hasattr(y, "dtype") and y.dtype.kind in "fc"]

        return along

    def differences(self, order):
        """Of fourth order, and the size of the values, which sets their rounding error."""
        weights = {1: [1, -8, 0, 8, -1], 2: [-1, 16, -30, 16, -1]}[order]
        step = STEP * 5 ** (order - 1)
        points = [self.theirs(np.float64(k * step)) for k in range(-2, 3)]
        slopes = [
            sum(w * y for w, y in zip(weights, ys, strict=True)) / (12 * step**order)
            for ys in zip(*points, strict=True)
        ]
        return slopes, [np.abs(y[np.isfinite(y)]).max(initial=0) for y in points[2]]

    def assert_derivatives(self, got, order):
        for a, b, size in zip(got, *self.differences(order), strict=True):
            known = np.isfinite(b)
            slack = 10.0 ** (2 * order - 9) * np.abs(b[known]).max(initial=0) + 10.0 ** (2 * order - 12) * size
            np.testing.assert_allclose(np.asarray(a)[known], np.asarray(b)[known], rtol=0, atol=slack)


@pytest.fixture
def plain_engine(monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


@each_case
def test_value_and_slope(case, plain_engine):
    arrays = list(case.arrays.values())
    assert_same(func.jit(function_of(case, "staticad."))(*arrays), function_of(case, "")(*arrays), case.tolerance)
    if case.smooth:
        line = Line(case)
        line.assert_derivatives(func.jvp(line.ours, [np.float64(0)], [np.float64(1)])[1], 1)


@pytest.mark.exhaustive
@each_case
def test_in_float32(case, plain_engine):
    arrays = [x.astype(NARROW.get(x.dtype.name, x.dtype)) for x in case.arrays.values()]
    want = function_of(case, "")(*(x.astype(y.dtype) for x, y in zip(arrays, case.arrays.values(), strict=True)))
    got = func.jit(function_of(case, "staticad."))(*arrays)
    assert_same(got, want, max(2e-4, case.tolerance), dtypes=False)
    if not case.widens:
        theirs = function_of(case, "")(*arrays)
        assert all(a.dtype == b.dtype for a, b in zip(got, theirs, strict=True) if b.dtype.name in NARROW.values())


@pytest.mark.exhaustive
@each_case
def test_compiled_and_mapped(case):
    """One compilation holds the batch, and for a smooth case the second derivatives, forward over reverse."""
    arrays, line = list(case.arrays.values()), Line(case)

    def curvatures(t):
        return func.jvp(func.jacrev(line.ours), [t], [np.float64(1)])

    def both(t, *batches):
        return func.vmap(function_of(case, "staticad."))(*batches), curvatures(t) if case.smooth else None

    mapped, derivatives = func.jit(both)(np.float64(0), *(np.stack([x, x]) for x in arrays))
    assert_same([y[1] for y in mapped], function_of(case, "")(*arrays), case.tolerance)
    for order, got in enumerate(derivatives or (), 1):
        line.assert_derivatives(got, order)


def test_every_mirror_has_a_case():
    for module in sd.scipy.__all__:
        getattr(sd.scipy, module)
    ours, paths = (
        libraries("staticad."),
        {path for case in CASES for path in re.findall(r"\b[ns]p(?:\.\w+)+", case.code)},
    )
    met = set()
    for root, *names in (path.split(".") for path in paths):
        for count in range(1, len(names) + 1):
            met.add(id(functools.reduce(getattr, names[:count], ours[root])))
    assert not [mirror.__name__ for mirror in _mirror._MIRRORS.values() if mirror.body and id(mirror) not in met]
