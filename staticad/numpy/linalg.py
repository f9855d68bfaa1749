"""The names of `numpy.linalg`."""

import numpy as _np

from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _np.linalg)
