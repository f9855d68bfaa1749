"""NumPy's names, for traced values too. On plain arrays outside a trace, each function is NumPy's own."""

import numpy as _theirs

from staticad.numpy import (
    _basics,
    fft,
    linalg,
)
from staticad.numpy._namespace import mirroring as _mirroring
from staticad.numpy._ufunc import mirror_of as _mirror_of

__getattr__, __dir__ = _mirroring(__name__, _theirs)
