"""The prim passes, where Paddle has them."""

from staticad.autograd import orig2prim, prim2orig

__all__ = ["orig2prim", "prim2orig"]
