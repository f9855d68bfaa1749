"""Python's objects and NumPy's arrays as generated code sees them, and that code as builtin functions.

The layouts and the table of functions are those of NumPy's ABI 2, which all releases since 2.0 keep. The header of an
object differs between builds of Python, so its size is asked of the interpreter.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from staticad.engines.native.assembly import I32, I64, POINTER, VOID, Function, Index, Module, Type, Value

FASTCALL, TUPLE_AND_KEYWORDS = 0x80, 0x3  # The ways in which a builtin function can take its arguments.
_NEW_FROM_DESCR = 94  # The place of `PyArray_NewFromDescr` in NumPy's table.
_HEAD = (("head", ctypes.c_char * (object.__basicsize__ - 8)), ("type", ctypes.c_void_p))


class ArrayFields(ctypes.Structure):
    _fields_ = (
        *_HEAD,
        ("data", ctypes.c_void_p),
        ("ndim", ctypes.c_int),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


class DTypeFields(ctypes.Structure):
    _fields_ = (
        *_HEAD,
        ("scalar_type", ctypes.c_void_p),
        ("kind", ctypes.c_char),
        ("char", ctypes.c_char),
        ("byteorder", ctypes.c_char),
        ("unused", ctypes.c_char),
        ("number", ctypes.c_int),
    )


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def require_known_layout() -> None:
    probe = np.empty((2, 3), np.int32)
    array, dtype = ArrayFields.from_address(id(probe)), DTypeFields.from_address(id(probe.dtype))
    found = (array.type, array.data, array.ndim, array.dtype, array.flags, dtype.byteorder, dtype.number)
    if found != (id(np.ndarray), probe.ctypes.data, 2, id(probe.dtype), probe.flags.num, b"=", probe.dtype.num):
        raise RuntimeError(f"the native engine does not know how NumPy {np.__version__} lays out its arrays")


def name_of(capsule: object) -> Any:
    """Bytes, or None. Cython names the capsule of a function by its signature."""
    return ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)


def address_in(capsule: object) -> int:
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return int(open_capsule(capsule, name_of(capsule)))


def array_constructor() -> int:
    """The address of `PyArray_NewFromDescr`."""
    from numpy._core import _multiarray_umath as core  # type: ignore[attr-defined]

    return ctypes.c_size_t.from_address(address_in(core._ARRAY_API) + 8 * _NEW_FROM_DESCR).value


def keep_for_ever(thing: object) -> None:
    """Even while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def builtin_maker(name: str, code: int, convention: int = FASTCALL) -> Callable[[object], Callable[..., Any]]:
    """From an object to the builtin function at that address, bound to it. Through ctypes a call would cost more."""
    method = _MethodDef(name.encode(), code, convention, None)
    keep_for_ever(method)
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda bound: new(ctypes.addressof(method), bound, None)


def builtin_code(module: Module, name: str, count: int) -> tuple[Function, Value, list[Value]]:
    """A function of `count` objects, with the object that it is bound to, and those arguments."""
    f = module.function(name, POINTER, [POINTER, POINTER, I64])
    bound, arguments, given = f.parameters

    def refuse() -> Value:
        f.call("PyErr_BadArgument", I32, [])
        return null(f)

    return_if(given.differs(count), refuse)
    return f, bound, [arguments.at(i, "ptr").load(POINTER) for i in range(count)]


def return_if(condition: Value, result: Callable[[], Value]) -> None:
    """LLVM starts a block of its own after the `ret`, for the branch that is never reached."""
    f = condition.f

    def leave() -> None:
        f.finish(result())

    f.when(condition, leave)


def null(f: Function) -> Value:
    return Value(f, POINTER, "null")


def is_null(pointer: Value) -> Value:
    return pointer.equals(null(pointer.f))


def field(owner: Value, member: Any, type: Type = POINTER) -> Value:
    """`member` is one of `ArrayFields` or of `DTypeFields`."""
    return owner.at(member.offset).load(type)


def item(items: Value, position: Index) -> Value:
    """A borrowed item of a tuple."""
    return items.at(tuple.__basicsize__).at(position, "ptr").load(POINTER)


def length(items: Value) -> Value:
    """Of a tuple or a list."""
    return items.at(object.__basicsize__).load(I64)


def release(owned: Sequence[Value]) -> None:
    """Any of them may be null."""
    for thing in owned:
        thing.f.call("Py_DecRef", VOID, [thing])
