"""A compiler for derivatives: build a static Program, differentiate it to any order, and run it as native code.

The public names are those in `__all__` here and in the namespaces listed there. All else is private.
"""

from typing import TYPE_CHECKING

from staticad import autograd, base, device, fft, fluid, incubate, linalg, static, tree, utils
from staticad.autograd import Hessian, Jacobian, jvp, vjp
from staticad.device import is_compiled_with_cuda
from staticad.frontend.calls import lifted as _lifted
from staticad.frontend.inputs import to_tensor
from staticad.frontend.program import in_dynamic_mode
from staticad.frontend.settings import disable_static, enable_static, get_default_dtype, seed, set_default_dtype
from staticad.ir import types as _types
from staticad.lazy import on_demand as _on_demand
from staticad.runtime.places import CPUPlace, CUDAPlace
from staticad.static import Executor, Program, data, program_guard
from staticad.version import VERSION as _VERSION

if TYPE_CHECKING:
    from staticad import distributed, func, interop, nn, numpy, optimizer, regularizer, scipy, testing
    from staticad.control import scan
    from staticad.nn._parameters import ParamAttr, create_parameter
    from staticad.runtime.saving.state import load, save

__version__ = _VERSION

float32, float64, int32, int64, bool, complex64, complex128 = _types.DTYPES

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "Executor",
    "Hessian",
    "Jacobian",
    "ParamAttr",
    "Program",
    "autograd",
    "base",
    "bool",
    "complex64",
    "complex128",
    "create_parameter",
    "data",
    "device",
    "disable_static",
    "distributed",
    "enable_static",
    "fft",
    "float32",
    "float64",
    "fluid",
    "func",
    "get_default_dtype",
    "in_dynamic_mode",
    "incubate",
    "int32",
    "int64",
    "interop",
    "is_compiled_with_cuda",
    "jvp",
    "linalg",
    "load",
    "nn",
    "numpy",
    "optimizer",
    "program_guard",
    "regularizer",
    "save",
    "scan",
    "scipy",
    "seed",
    "set_default_dtype",
    "static",
    "testing",
    "to_tensor",
    "tree",
    "utils",
    "vjp",
]

_OPS = _lifted("tensor")
globals().update(_OPS)
__all__ += list(_OPS)

__getattr__, __dir__ = _on_demand(
    __name__,
    {
        "scan": "staticad.control",
        **dict.fromkeys(["ParamAttr", "create_parameter"], "staticad.nn._parameters"),
        **dict.fromkeys(["load", "save"], "staticad.runtime.saving.state"),
    },
)
