"""The names of `numpy.linalg`. Where NumPy raises `LinAlgError` for a matrix's values, a traced result is NaN."""

import numpy as _np

from staticad.numpy import _linalg_factors, _linalg_products, _linalg_systems  # noqa: F401
from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _np.linalg)
