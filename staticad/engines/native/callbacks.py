"""Calls from compiled code back to the NumPy kernels of primitives that have no loop kernel, such as LAPACK's."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from staticad.compiler.kernels import HostKernel
from staticad.engines.native import status
from staticad.engines.native.assembly import I32, POINTER
from staticad.engines.native.lanes import Header, KernelCode
from staticad.ir import sizes
from staticad.transforms.sizing import substitute_attrs

_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.POINTER(ctypes.c_size_t))


def emit_callback(code: KernelCode, number: int) -> None:
    f = code.f
    pointers = f.emit(POINTER, f"alloca ptr, i32 {len(code.bases)}")
    for i, base in enumerate(code.bases):
        pointers.at(i, "ptr").store(base)

    def call() -> None:
        done = f.call(Header.field(code.header, Header.CALLBACK, POINTER), I32, [f.constant(I32, number), pointers])
        status.report(code.status, status.CALLBACK_FAILED, done.differs(1))

    f.when(status.is_clear(code.status), call)  # After a failure the operands mean nothing.
    f.finish()


class Callback:
    """Serves `kernels` for one set of sizes. An exception cannot cross native frames, so it waits in `error`."""

    def __init__(self, kernels: Sequence[HostKernel], values: Mapping[str, int]) -> None:
        layouts = [
            [
                {
                    "version": 3,
                    "typestr": access.dtype.str,
                    "shape": sizes.evaluate_all(shape, values),
                    "strides": tuple(sizes.evaluate(n, values) * access.dtype.itemsize for n in access.strides),
                }
                for shape, access in zip(kernel.shapes, kernel.operands, strict=True)
            ]
            for kernel in kernels
        ]
        attrs = [substitute_attrs(dict(kernel.attrs), values) for kernel in kernels]
        raised = self._raised = threading.local()

        def serve(number: int, pointers: Any) -> int:
            try:
                kernel = kernels[number]
                arrays = [
                    np.asarray(SimpleNamespace(__array_interface__={**layout, "data": (pointers[i], False)}))
                    for i, layout in enumerate(layouts[number])
                ]
                outs, operands = arrays[: kernel.results], arrays[kernel.results :]
                if any(out.size for out in outs):
                    with np.errstate(all="ignore"):
                        value = kernel.op.evaluate(*operands, **attrs[number])
                    for out, array in zip(outs, value if kernel.op.multiple_results else [value], strict=True):
                        out[...] = array
            except BaseException as error:
                raised.error = error
                return 0
            return 1

        self._function = _PROTOTYPE(serve)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    def error(self) -> BaseException:
        """What this thread's run raised. Only an interrupt can strike outside the `try`."""
        error: BaseException = vars(self._raised).pop("error", KeyboardInterrupt())
        return error
