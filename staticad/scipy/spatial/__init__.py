"""The names of `scipy.spatial`."""

import scipy.spatial as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.spatial import distance

__getattr__, __dir__ = _mirroring(__name__, _theirs)
