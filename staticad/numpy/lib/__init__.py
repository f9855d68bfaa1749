"""`numpy.lib`, for the sake of `stride_tricks`."""

import numpy.lib as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.numpy.lib import stride_tricks

__getattr__, __dir__ = _mirroring(__name__, _theirs)
