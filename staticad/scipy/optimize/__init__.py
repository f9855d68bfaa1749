"""The names of `scipy.optimize`."""

import scipy.optimize as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.optimize import _fits, _minima, _roots, _scalar_roots

__getattr__, __dir__ = _mirroring(__name__, _theirs)
