"""The names of `scipy.stats`."""

import scipy.stats as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.stats import _bounded, _discrete, _multivariate, _positive, _real_line, _samples
from staticad.scipy.stats._distributions import mirrored_object as _mirrored_object

__getattr__, __dir__ = _mirroring(__name__, _theirs, _mirrored_object)
