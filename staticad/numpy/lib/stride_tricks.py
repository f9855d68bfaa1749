"""`numpy.lib.stride_tricks`, for traced values too."""

import numpy.lib.stride_tricks as _theirs

from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _theirs)
