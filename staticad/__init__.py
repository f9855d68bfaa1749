"""A compiler for derivatives: build a static Program, differentiate it to any order, and run it as native code.

The public names are those in `__all__` here and in the namespaces listed there. All else is private.
"""

from math import e, inf, nan, pi
from typing import TYPE_CHECKING

from numpy import dtype, finfo, iinfo, newaxis

from staticad import autograd, base, device, fft, fluid, incubate, linalg, static, tree, utils
from staticad.autograd import Hessian, Jacobian, jvp, vjp
from staticad.autograd._products import dynamic_grad as grad
from staticad.device import get_device, is_compiled_with_cuda, set_device
from staticad.frontend import further_arguments as _further
from staticad.frontend import tensor_names as _names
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
    from staticad import (
        distributed,
        func,
        interop,
        io,
        metric,
        nn,
        numpy,
        optimizer,
        random,
        regularizer,
        scipy,
        testing,
    )
    from staticad.control import scan
    from staticad.nn._parameters import ParamAttr, create_parameter
    from staticad.runtime.saving.state import load, save

__version__ = _VERSION

float32, float64, int32, int64, bool, complex64, complex128 = _types.DTYPES
double, cfloat, cdouble = float64, complex64, complex128
manual_seed = seed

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
    "cdouble",
    "cfloat",
    "complex64",
    "complex128",
    "create_parameter",
    "data",
    "device",
    "disable_static",
    "distributed",
    "double",
    "dtype",
    "e",
    "enable_static",
    "fft",
    "finfo",
    "float32",
    "float64",
    "fluid",
    "func",
    "get_default_dtype",
    "get_device",
    "grad",
    "iinfo",
    "in_dynamic_mode",
    "incubate",
    "inf",
    "int32",
    "int64",
    "interop",
    "io",
    "is_compiled_with_cuda",
    "jvp",
    "linalg",
    "load",
    "manual_seed",
    "metric",
    "nan",
    "newaxis",
    "nn",
    "numpy",
    "optimizer",
    "pi",
    "program_guard",
    "random",
    "regularizer",
    "save",
    "scan",
    "scipy",
    "seed",
    "set_default_dtype",
    "set_device",
    "static",
    "testing",
    "to_tensor",
    "tree",
    "utils",
    "vjp",
]

_OPS = _lifted("tensor") | _further.FUNCTIONS
_OPS |= {alias: _OPS[name] for alias, name in _names.ALIASES.items()}
globals().update(_OPS)
_FUNCTIONAL = ["adaptive_avg_pool1d", "conv1d", "conv2d", "conv3d", "group_norm", "layer_norm"]
__all__ += [*_OPS, *_names.HOMES, *_FUNCTIONAL]

__getattr__, __dir__ = _on_demand(
    __name__,
    {
        **_names.HOMES,
        **dict.fromkeys(_FUNCTIONAL, "staticad.nn.functional"),
        "scan": "staticad.control",
        **dict.fromkeys(["ParamAttr", "create_parameter"], "staticad.nn._parameters"),
        **dict.fromkeys(["load", "save"], "staticad.runtime.saving.state"),
    },
)
