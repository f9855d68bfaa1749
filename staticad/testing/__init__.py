"""Checks for the derivatives of your own programs."""

from staticad.testing._fakes import fake_jit, fake_pmap, fake_pmap_and_jit
from staticad.testing._grads import check_grads
from staticad.testing._places import places
from staticad.testing._prim import compare_prim
from staticad.testing._tolerances import TOLERANCE, load_tolerances
from staticad.testing._trees import assert_tree_all_close

__all__ = [
    "TOLERANCE",
    "assert_tree_all_close",
    "check_grads",
    "compare_prim",
    "fake_jit",
    "fake_pmap",
    "fake_pmap_and_jit",
    "load_tolerances",
    "places",
]
