"""SciPy's names, for traced values too. On plain arrays outside a trace, each function is SciPy's own."""

import sys as _sys

from staticad.scipy import _unbuilt

__all__ = ["fft", "interpolate", "linalg", "ndimage", "signal", "special", "stats"]
__all__ += ["integrate", "optimize", "sparse", "spatial"]

__getattr__ = _unbuilt.attribute_of_scipy
_sys.meta_path.append(_unbuilt.Importer())
