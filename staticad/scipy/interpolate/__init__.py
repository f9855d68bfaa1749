"""The names of `scipy.interpolate`."""

import inspect as _inspect

import scipy.interpolate as _theirs

from staticad.numpy._namespace import mirroring as _mirroring
from staticad.scipy._classes import adopting as _adopting
from staticad.scipy._classes import mirrored_class as _mirrored_class
from staticad.scipy.interpolate import _bsplines, _cubic, _grids, _interp1d

__getattr__, __dir__ = _mirroring(
    __name__, _theirs, lambda _, value: _mirrored_class(value, __name__) if _inspect.isclass(value) else value
)

for _name in ("make_interp_spline", "make_lsq_spline", "make_smoothing_spline", "make_splrep"):
    globals()[_name] = _adopting(getattr(_theirs, _name), __name__)
