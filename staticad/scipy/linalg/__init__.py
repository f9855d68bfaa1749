"""The names of `scipy.linalg`.

Where SciPy raises for a matrix's values, a traced result is NaN, so `check_finite` changes nothing. Nor do the options
that choose among methods or tune them, or that allow an argument to be overwritten.
"""

import scipy.linalg as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.linalg import _factors, _functions, _special_matrices, _spectra, _systems

__getattr__, __dir__ = _mirroring(__name__, _theirs)
