"""Small helpers."""

from staticad.utils import unique_name
from staticad.utils._nests import flatten

__all__ = ["flatten", "unique_name"]
