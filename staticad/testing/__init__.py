"""Checks for the derivatives of your own programs."""

from staticad.testing._grads import check_grads
from staticad.testing._places import places
from staticad.testing._prim import compare_prim
from staticad.testing._tolerances import TOLERANCE, load_tolerances

__all__ = ["TOLERANCE", "check_grads", "compare_prim", "load_tolerances", "places"]
