"""The names of `scipy.sparse`. A matrix that is made of traced values has a constant pattern, and keeps its zeros."""

import scipy.sparse as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy.sparse import _construction, linalg
from staticad.scipy.sparse._arithmetic import operation as _operation
from staticad.scipy.sparse._classes import mirrored as _mirrored
from staticad.scipy.sparse._methods import attribute_of as _attribute_of

__getattr__, __dir__ = _mirroring(__name__, _theirs, _mirrored)
