"""Calls of SciPy's compiled special functions, with no Python between.

Their addresses differ between processes, and object code is kept on disk. So the code calls a symbol that is named
after the primitive, and the linker is given its address whenever the code is loaded.
"""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence

from staticad.engines.native import abi
from staticad.engines.native.assembly import I32, I64, POINTER, VOID, Type, Value
from staticad.engines.native.vector_math.libm import each_lane
from staticad.prims import PRIMITIVES
from staticad.prims.special import Special

_PREFIX = "scipy.special."
_DOUBLE = Type("double")
_INT64 = "(Py_ssize_t|long)" if ctypes.sizeof(ctypes.c_long) == 8 else "Py_ssize_t"
# Cython adds a flag to a function that Python can call too, and after it a pointer to any optional arguments.
_HIDDEN_PARAMETERS = r"int __pyx_skip_dispatch(, struct \w+ \*\w*)?"


def call_routine(op: Special, operands: Sequence[Value]) -> Value:
    routine, symbol = op.routine, _PREFIX + op.twin.name
    assert routine is not None

    def call(*scalars: Value) -> Value:
        f = scalars[0].f
        arguments = [_integer(x) if is_whole else x for x, is_whole in zip(scalars, op.is_whole, strict=True)]
        if routine.results == 1:
            return f.call(symbol, _DOUBLE, [*arguments, f.constant(I32, 0), abi.null(f)])
        room = f.emit(POINTER, f"alloca double, i32 {routine.results}")
        results = [room.at(i, "double") for i in range(routine.results)]
        f.call(symbol, VOID, [*arguments, *results])
        return results[routine.result].load(_DOUBLE)

    return each_lane(symbol, call, operands)


def _integer(x: Value) -> Value:
    """A lane that is not in use may hold anything, and the time of a call grows with a degree."""
    return (abs(x) < 2**31).select(x, 0).convert("fptosi", I64)


def symbols_in(object_code: bytes) -> dict[str, int]:
    """The address of each routine that the code calls. Every format of object file spells names out."""
    names = {name.decode() for name in re.findall(re.escape(_PREFIX).encode() + rb"(\w+)", object_code)}
    return {_PREFIX + name: _address_of(op) for name in names if isinstance(op := PRIMITIVES.get(name), Special)}


def _address_of(op: Special) -> int:
    """Cython numbers the versions of a function for each type, and the numbers change between releases of SciPy."""
    from scipy.special import cython_special  # Slow to import.

    routine = op.routine
    assert routine is not None
    inputs = ", ".join(_INT64 if is_whole else "double" for is_whole in op.is_whole)
    if routine.results == 1:
        signature = rf"double \({inputs}, {_HIDDEN_PARAMETERS}\)"
    else:
        signature = rf"void \({inputs}(, double \*){{{routine.results}}}\)"
    for name, capsule in cython_special.__pyx_capi__.items():
        is_version = re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{routine.name}", name)
        if is_version and re.fullmatch(signature, abi.name_of(capsule).decode()):
            return abi.address_in(capsule)
    raise NotImplementedError(f"this SciPy exports no {routine.name} of float64 to compiled code; use the NumPy engine")
