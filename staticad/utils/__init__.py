"""Small helpers."""

from staticad.lazy import lacking as _lacking
from staticad.utils import unique_name
from staticad.utils._nests import flatten

__all__ = ["flatten", "unique_name"]

__getattr__ = _lacking(__name__)
