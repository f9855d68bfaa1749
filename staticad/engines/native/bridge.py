"""The way from Python into compiled code, and from there to the thread pool and to BLAS."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable

from staticad.engines.native.assembly import I32, I64, POINTER, VOID, Index, Module, Value
from staticad.engines.native.host import MachineCode, host_processor
from staticad.engines.native.lanes import Header
from staticad.engines.native.pool import Pool, emit_pool
from staticad.engines.native.status import RAISED
from staticad.engines.threads import thread_count
from staticad.lazy import once

_METH_FASTCALL = 0x80
_ARRAY_DATA = object.__basicsize__  # In NumPy's ABI the data pointer is an array's first field.


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def _emit_launch(module: Module) -> None:
    """A builtin function, `launch(header, *arrays)`. Through ctypes each array would cost microseconds."""
    f = module.function("launch", POINTER, [POINTER, POINTER, I64])
    _, arrays, count = f.parameters
    pointers = f.emit(POINTER, f"alloca ptr, {count}")

    def unwrap(i: Index, _: list[Value]) -> None:
        pointers.at(i, "ptr").store(arrays.at(i, "ptr").load(POINTER).at(_ARRAY_DATA).load(POINTER))

    f.loop(0, count, 1, unwrap)
    header = pointers.load(POINTER)
    releases = Header.field(header, Header.RELEASES_GIL, I64).differs(0)
    [thread] = f.when(releases, lambda: [f.call("PyEval_SaveThread", POINTER, [])], [Value(f, POINTER, "null")])
    status = f.call(Header.field(header, Header.ENTRY, POINTER), I32, [pointers])

    def restore() -> None:
        f.call("PyEval_RestoreThread", VOID, [thread])

    f.when(releases, restore)
    # What a callback or a signal's handler raised is set already, and null tells Python so.
    [number] = f.when(
        status.differs(RAISED),
        lambda: [f.call("PyLong_FromLongLong", POINTER, [status.convert("sext", I64)])],
        [Value(f, POINTER, "null")],
    )
    f.finish(number)


class _Bridge:
    def __init__(self) -> None:
        processor = host_processor()
        module = processor.new_module()
        _emit_launch(module)
        emit_pool(module, processor)
        self._code = MachineCode(str(module), processor, "launch", "run_chunks", "worker")
        self._method = _MethodDef(b"launch", self._code.addresses["launch"], _METH_FASTCALL, None)
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
        new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
        self.launch: Callable[..., int] = new_function(ctypes.addressof(self._method), None, None)
        self.run_chunks = self._code.addresses["run_chunks"]
        self.worker = self._code.addresses["worker"]


@once
def the_bridge() -> _Bridge:
    return _Bridge()


@once
def the_pool() -> Pool:
    """It is started by the first program that has work for threads."""
    bridge = the_bridge()
    pool = Pool(thread_count(), bridge.worker)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((bridge, pool)))  # The workers use both even while Python exits.
    pool.start()
    os.register_at_fork(after_in_child=pool.start)
    return pool


@once
def gemm_addresses() -> tuple[int, int]:
    """SciPy's `sgemm` and `dgemm`. They are called outside regions only, so their threads never nest in ours."""
    from scipy.linalg import cython_blas

    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    single, double = (cython_blas.__pyx_capi__[name] for name in ("sgemm", "dgemm"))
    return open_capsule(single, name_of(single)), open_capsule(double, name_of(double))
