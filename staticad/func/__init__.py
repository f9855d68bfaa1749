"""Transforms of functions, in JAX's style. They trace into the same Programs as the static API, and nest freely."""

from staticad.func._batched import batched_gradient, batched_jacobian
from staticad.func._checkpoint import checkpoint
from staticad.func._collectives import all_gather, axis_index, pmax, pmean, psum
from staticad.func._custom import custom_jvp, custom_vjp
from staticad.func._derivatives import grad, hessian, jacfwd, jacobian, jacrev, value_and_grad, vector_grad
from staticad.func._devices import device_get, device_put, devices
from staticad.func._functional import functional_call
from staticad.func._implicit import custom_linear_solve, custom_root
from staticad.func._jit import jit, make_program
from staticad.func._mapping import pmap, vmap
from staticad.func._products import jet, jvp, linearize, vjp
from staticad.func._switches import disable_jit

__all__ = [
    "all_gather",
    "axis_index",
    "batched_gradient",
    "batched_jacobian",
    "checkpoint",
    "custom_jvp",
    "custom_linear_solve",
    "custom_root",
    "custom_vjp",
    "device_get",
    "device_put",
    "devices",
    "disable_jit",
    "functional_call",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jet",
    "jit",
    "jvp",
    "linearize",
    "make_program",
    "pmap",
    "pmax",
    "pmean",
    "psum",
    "value_and_grad",
    "vector_grad",
    "vjp",
    "vmap",
]
