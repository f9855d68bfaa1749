"""The functions of a program's kernels: one for each distinct kernel, by the emitter of its kind."""

from __future__ import annotations

from staticad.compiler.kernels import HostKernel, Kernel, Map, Recurrence
from staticad.engines.native.assembly import Module
from staticad.engines.native.blas import emit_blas_call
from staticad.engines.native.callbacks import emit_callback
from staticad.engines.native.host import Processor
from staticad.engines.native.lanes import Header, KernelCode
from staticad.engines.native.map_kernel import MapEmitter
from staticad.engines.native.product_kernel import ProductEmitter
from staticad.engines.native.recurrence_kernel import emit_recurrence
from staticad.engines.native.transposing import emit_transposing_copy, transposed_axes


class KernelSet:
    def __init__(self, module: Module, header: Header, processor: Processor) -> None:
        self.on_host: list[HostKernel] = []  # In the order of their callbacks.
        self.use_blas = False
        self._module, self._header, self._processor = module, header, processor
        self._names: dict[Kernel, str] = {}

    def name_of(self, kernel: Kernel) -> str:
        name = self._names.get(kernel)
        if name is None:
            name = self._names[kernel] = f"{type(kernel).__name__.lower()}{len(self._names)}"
            self._emit(KernelCode(self._module, name, kernel.operands, self._header, self._processor), kernel)
        return name

    def _emit(self, code: KernelCode, kernel: Kernel) -> None:
        if isinstance(kernel, Map):
            if axes := transposed_axes(kernel):
                emit_transposing_copy(code, kernel, *axes)
            else:
                MapEmitter(code, kernel).emit()
        elif isinstance(kernel, Recurrence):
            emit_recurrence(code, kernel)
        elif isinstance(kernel, HostKernel):
            emit_callback(code, len(self.on_host))
            self.on_host.append(kernel)
        elif kernel.for_blas:
            self.use_blas = True
            emit_blas_call(code, kernel)
        else:
            ProductEmitter(code, kernel).emit()
