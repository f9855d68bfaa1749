"""The processor at hand, and turning LLVM IR into code that runs on it."""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from staticad.engines import disk_cache
from staticad.engines.native.assembly import Module
from staticad.ir import DType


@dataclass(frozen=True)
class Processor:
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        return 16 if self.has("sse2") and not self.has("avx512f") else 32

    @property
    def has_cheap_masks(self) -> bool:
        return self.has("avx512f")

    @property
    def clock(self) -> str:
        """Arm lets only the kernel read its cycle counter."""
        return "llvm.readcyclecounter" if self.has("sse2") else "llvm.readsteadycounter"

    def lanes(self, *dtypes: DType) -> int:
        """How many elements of the widest of `dtypes` fill a vector. Booleans count as 32 bits."""
        return self.vector_bytes // max(4, *(dtype.itemsize for dtype in dtypes))

    def new_module(self) -> Module:
        bits = 8 * self.vector_bytes
        return Module(f'noinline "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"')


@functools.cache
def host_processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


class MachineCode:
    """Compiled functions, whose addresses stay valid for as long as this object lives.

    The emitters write vector code directly, so LLVM's own optimisation pipeline, which would double
    the time to compile, is not run.
    """

    def __init__(self, source: str, processor: Processor) -> None:
        machine = llvm.Target.from_default_triple().create_target_machine(
            cpu=processor.name, features=processor.features, opt=2, jit=True
        )
        self._context = llvm.create_context()  # The global one would keep every constant for ever.

        def parsed(text: str) -> Any:
            module = llvm.parse_assembly(text, self._context)
            module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
            module.verify()
            return module

        def compiled() -> bytes:
            with parsed(source) as module:
                return bytes(machine.emit_object(module))

        key = [source, processor.name, processor.features, llvm.get_process_triple(), str(llvm.llvm_version_info)]
        self._object = disk_cache.fetched(key, compiled)
        self._engine = llvm.create_mcjit_compiler(parsed(""), machine)
        # The engine must go before its context, and the garbage collector keeps no order.
        weakref.finalize(self, _close, self._engine, self._context).atexit = False
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(self._object))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _close(*resources: Any) -> None:
    for resource in resources:
        resource.close()
