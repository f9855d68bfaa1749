"""The question about CUDA and the prim switch, where Paddle has them."""

from staticad.device import is_compiled_with_cuda
from staticad.frontend.settings import set_prim as _set_prim_all_enabled

__all__ = ["is_compiled_with_cuda"]

_set_prim_forward_enabled = _set_prim_all_enabled  # Private in Paddle too, but its own scripts call them.
