"""The names of `scipy.interpolate`."""

import scipy.interpolate as _theirs

from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _theirs)
