"""The names of `scipy.fft`."""

import scipy.fft as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.fft import _cosines, _fourier

__getattr__, __dir__ = _mirroring(__name__, _theirs)
