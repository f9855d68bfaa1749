"""The names of `scipy.ndimage`."""

import scipy.ndimage as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.ndimage import _filters, _sampling

__getattr__, __dir__ = _mirroring(__name__, _theirs)
