"""A script that imports `staticad.scipy` for SciPy, or the same for NumPy, finds every module, built or not."""

import importlib

import numpy as np
import pytest
import scipy

import staticad as sd
from staticad import func


def test_modules_that_are_not_built_have_scipys_names():
    from staticad.scipy.spatial.transform import Rotation

    from staticad.scipy import constants, optimize

    assert constants.c == scipy.constants.c
    assert optimize.brentq(lambda x: x - 0.5, 0, 1) == 0.5
    assert Rotation is scipy.spatial.transform.Rotation
    assert sd.scipy.cluster is importlib.import_module("staticad.scipy.cluster")
    assert sd.scipy.__version__ == scipy.__version__


def test_their_functions_refuse_traced_values():
    with pytest.raises(TypeError, match="whiten: it is not built"):
        func.jit(lambda x: sd.scipy.cluster.vq.whiten(x))(np.ones(3))


def test_a_module_that_scipy_lacks_is_not_found():
    with pytest.raises(ModuleNotFoundError, match=r"staticad\.scipy\.nothing"):
        importlib.import_module("staticad.scipy.nothing")
    assert not hasattr(sd.scipy, "nothing")


def test_coinciding_points_add_nothing_to_a_gradient():
    x = np.array([[0.0, 0.0], [3.0, 4.0]])
    gradient = func.grad(lambda x: sd.scipy.spatial.distance.cdist(x, x).sum())(x)
    np.testing.assert_allclose(gradient, [[-1.2, -1.6], [1.2, 1.6]])


def test_numpys_modules_are_found_too():
    from staticad.numpy.polynomial.legendre import leggauss
    from staticad.numpy.random import default_rng
    from staticad.numpy.typing import NDArray

    assert default_rng(0).normal() == np.random.default_rng(0).normal()
    assert leggauss(2)[1].tolist() == [1, 1]
    assert NDArray is np.typing.NDArray
    assert sd.numpy.ma is importlib.import_module("staticad.numpy.ma")


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: sd.scipy.integrate.dblquad(lambda u, v: x * u, 0, 1, 0, 1), "but dblquad needs one"),
        (lambda x: sd.numpy.poly1d([x, 1]), r"but poly1d\S* needs one"),
        (lambda x: max(x, 0), "np.maximum"),
    ],
)
def test_an_error_names_what_needed_a_value_and_the_users_line(f, words):
    with pytest.raises(TypeError, match=f"(?s){words}.*test_scipy_modules.py"):
        func.jit(f)(1.0)
