"""The names of `scipy.stats`."""

import scipy.stats as _theirs

from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _theirs)
