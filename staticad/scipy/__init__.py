"""SciPy's names, for traced values too. On plain arrays outside a trace, each function is SciPy's own."""

from staticad.lazy import on_demand as _on_demand

__all__ = ["interpolate", "linalg", "signal", "special", "stats"]

__getattr__, __dir__ = _on_demand(__name__, {})
