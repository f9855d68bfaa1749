"""A script that imports `staticad.scipy` for SciPy finds every module, built or not."""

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
    with pytest.raises(TypeError, match="gaussian_filter: it is not built"):
        func.jit(lambda x: sd.scipy.ndimage.gaussian_filter(x, 1))(np.ones(3))


def test_a_module_that_scipy_lacks_is_not_found():
    with pytest.raises(ModuleNotFoundError, match=r"staticad\.scipy\.nothing"):
        importlib.import_module("staticad.scipy.nothing")
    assert not hasattr(sd.scipy, "nothing")


def test_coinciding_points_add_nothing_to_a_gradient():
    x = np.array([[0.0, 0.0], [3.0, 4.0]])
    gradient = func.grad(lambda x: sd.scipy.spatial.distance.cdist(x, x).sum())(x)
    np.testing.assert_allclose(gradient, [[-1.2, -1.6], [1.2, 1.6]])
