"""The derivatives of functions, where Paddle has them."""

from staticad.autograd import Hessian, Jacobian, jvp, vjp

__all__ = ["Hessian", "Jacobian", "jvp", "vjp"]
