"""Derivatives of any order, as ops of a Program."""

from staticad.autograd._matrices import Hessian, Jacobian
from staticad.autograd._passes import orig2prim, prim2orig
from staticad.autograd._products import forward_grad, grad, jvp, laplacian, vjp
from staticad.frontend.settings import disable_prim, enable_prim, prim_enabled
from staticad.lazy import lacking as _lacking

__all__ = [
    "Hessian",
    "Jacobian",
    "disable_prim",
    "enable_prim",
    "forward_grad",
    "grad",
    "jvp",
    "laplacian",
    "orig2prim",
    "prim2orig",
    "prim_enabled",
    "vjp",
]

__getattr__ = _lacking(__name__)
