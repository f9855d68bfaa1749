"""The names of `scipy.special`."""

import scipy.special as _theirs

from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _theirs)
