"""The names of `scipy.sparse.linalg`. Where SciPy warns or raises for a singular matrix, a traced result is NaN."""

import scipy.sparse.linalg as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.sparse.linalg import _direct, _iterative
from staticad.scipy.sparse.linalg._operators import LinearOperator

__getattr__, __dir__ = _mirroring(__name__, _theirs)
