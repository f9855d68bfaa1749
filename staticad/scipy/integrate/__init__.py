"""The names of `scipy.integrate`."""

import scipy.integrate as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.integrate import _initial_values, _quadrature, _samples

__getattr__, __dir__ = _mirroring(__name__, _theirs)
