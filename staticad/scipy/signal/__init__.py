"""The names of `scipy.signal`."""

import scipy.signal as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.signal import _convolving, _filtering

__getattr__, __dir__ = _mirroring(__name__, _theirs)
