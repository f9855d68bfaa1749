"""The names of `scipy.spatial.distance`."""

import scipy.spatial.distance as _theirs

import staticad.scipy.spatial._distances  # noqa: F401
from staticad.numpy._namespace import mirroring as _mirroring

__getattr__, __dir__ = _mirroring(__name__, _theirs)
