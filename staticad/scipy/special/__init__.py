"""The names of `scipy.special`."""

import scipy.special as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.special import _bessel, _elementary, _gamma, _integrals, _log_sums, _polynomials, _probability
from staticad.scipy.special._polynomials import sph_harm_y  # In SciPy 1.15 it does not look like a function.

__getattr__, __dir__ = _mirroring(__name__, _theirs)
