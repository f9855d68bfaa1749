"""Linear algebra."""

from staticad.frontend.calls import lifted as _lifted
from staticad.frontend.tensor_names import LINALG_HOMES as _HOMES
from staticad.lazy import on_demand as _on_demand

_OPS = _lifted("linalg")
globals().update(_OPS)
__all__ = [*_OPS, *_HOMES]

__getattr__, __dir__ = _on_demand(__name__, _HOMES)
