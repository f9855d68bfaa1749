"""The checks before a call, as builtin functions. `engines.guards` says what they do, and does the same in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.engines.guards import DENSE_AND_ALIGNED, UNBOUND, Read
from staticad.engines.native import abi
from staticad.engines.native.abi import ArrayFields, DTypeFields, field, is_null, item, null, release, return_if
from staticad.engines.native.assembly import I32, I64, POINTER, VOID, Index, Module, Type, Value


def emit_signature(module: Module) -> None:
    """It is bound to NumPy's array type. An array gives an odd word and its shape, and all else its type's address."""
    f, array_type, [given] = abi.builtin_code(module, "signature", 1)
    values = f.call("PySequence_Tuple", POINTER, [given])
    return_if(is_null(values), lambda: null(f))

    def is_array(value: Value) -> Value:
        return field(value, ArrayFields.type).equals(array_type)

    def number(owner: Value, member: Any, type: Type = I32) -> Value:
        return field(owner, member, type).convert("zext", I64)

    def count(i: Index, state: list[Value]) -> list[Value]:
        value = item(values, i)
        return f.when(is_array(value), lambda: [state[0] + number(value, ArrayFields.ndim)], state)

    [words] = f.loop(0, abi.length(values), 1, count, [abi.length(values)])
    key = f.call("PyBytes_FromStringAndSize", POINTER, [null(f), words * 8])

    def describe(array: Value, place: Value) -> list[Value]:
        dtype, ndim = field(array, ArrayFields.dtype), number(array, ArrayFields.ndim)
        kind = number(dtype, DTypeFields.number) << 8 | number(dtype, DTypeFields.byteorder, Type("i8"))
        place.store(kind << 24 | ndim << 16 | (number(array, ArrayFields.flags) & DENSE_AND_ALIGNED) << 1 | 1)

        def copy(axis: Index, _: list[Value]) -> None:
            place.at(axis + 1, "i64").store(field(array, ArrayFields.shape).at(axis, "i64").load(I64))

        f.loop(0, ndim, 1, copy)
        return [place.at(ndim, "i64")]

    def write(i: Index, state: list[Value]) -> list[Value]:
        value, [place] = item(values, i), state
        place.store(field(value, ArrayFields.type))
        [last] = f.when(is_array(value), lambda: describe(value, place), [place])
        return [last.at(1, "i64")]

    def fill() -> None:
        f.loop(0, abi.length(values), 1, write, [f.call("PyBytes_AsString", POINTER, [key])])

    f.when(~is_null(key), fill)
    release([values])
    f.finish(key)


def watch_list(reads: Sequence[Read], values: Sequence[Any]) -> tuple[Any, ...]:
    """What `unchanged` takes: the items of dicts, the attributes and all other reads, each followed by its value."""
    items: list[Any] = []
    attributes: list[Any] = []
    calls: list[Any] = []
    for read, value in zip(reads, values, strict=True):
        if read.func is dict.get and len(read.args) == 2 and value is not None:  # None may stand for a missing key.
            items += *read.args, value
        elif read.func is getattr and len(read.args) == 2:
            attributes += *read.args, value
        else:
            calls += read if read.args else read.func, value
    return tuple(items), tuple(attributes), tuple(calls), UNBOUND


def emit_unchanged(module: Module) -> None:
    f, _, [watches] = abi.builtin_code(module, "unchanged", 1)

    def answer(holds: bool) -> Value:
        return f.call("PyBool_FromLong", POINTER, [f.index(holds)])

    def changed() -> Value:
        """A read that finds its name unbound raises, and that only counts as a change."""

        def forgive() -> None:
            matches = f.call("PyErr_ExceptionMatches", I32, [item(watches, 3)])
            return_if(matches.equals(0), lambda: null(f))
            f.call("PyErr_Clear", VOID, [])

        f.when(~is_null(f.call("PyErr_Occurred", POINTER, [])), forgive)
        return answer(False)

    def compare(group: Value, width: int, function: str, *, is_owned: bool) -> None:
        def step(i: Index, _: list[Value]) -> None:
            found = f.call(function, POINTER, [item(group, i + n) for n in range(width)])
            if is_owned:
                release([found])
            return_if(found.differs(item(group, i + width)), changed)

        f.loop(0, abi.length(group), width + 1, step)

    compare(item(watches, 0), 2, "PyDict_GetItemWithError", is_owned=False)
    compare(item(watches, 1), 2, "PyObject_GetAttr", is_owned=True)
    compare(item(watches, 2), 1, "PyObject_CallNoArgs", is_owned=True)
    f.finish(answer(True))


def emit_dispatch(module: Module) -> None:
    """It is bound to the function for signatures, the ways, the function for other calls, the array type and `()`."""
    f = module.function("dispatch", POINTER, [POINTER, POINTER, POINTER])
    bound, args, kwargs = f.parameters

    def call(function: Value, argument: Value) -> Value:
        return f.call("PyObject_CallOneArg", POINTER, [function, argument])

    def give_up_if_null(result: Value, owned: Sequence[Value]) -> None:
        def give_up() -> Value:
            release(owned)
            return result

        return_if(is_null(result), give_up)

    def taken(way: Value, ways: Value) -> Value:
        results = call(item(way, 1), args)
        give_up_if_null(results, [ways])

        def to_scalar(i: Index, array: Value) -> None:
            scalar = f.call("PyObject_GetItem", POINTER, [array, item(bound, 4)])
            give_up_if_null(scalar, [results, ways])
            f.call("PyList_SetItem", I32, [results, f.index(i), scalar])

        def convert(i: Index, _: list[Value]) -> None:
            y = f.call("PyList_GetItem", POINTER, [results, f.index(i)])
            is_array = field(y, ArrayFields.type).equals(item(bound, 3))
            [ndim] = f.when(is_array, lambda: [field(y, ArrayFields.ndim, I32)], [f.constant(I32, 1)])
            f.when(ndim.equals(0), lambda: to_scalar(i, y))

        f.loop(0, abi.length(results), 1, convert)
        delivered = call(item(way, 2), results)
        release([results, ways])
        return delivered

    def try_each(ways: Value) -> None:
        def attempt(i: Index, _: list[Value]) -> None:
            answer = f.call("PyObject_CallNoArgs", POINTER, [item(item(ways, i), 0)])
            give_up_if_null(answer, [ways])
            is_ready = f.call("PyObject_IsTrue", I32, [answer]).differs(0)
            release([answer])
            return_if(is_ready, lambda: taken(item(ways, i), ways))

        f.call("Py_IncRef", VOID, [ways])  # Another thread may replace them during the run.
        f.loop(0, abi.length(ways), 1, attempt)
        release([ways])

    def look_up() -> None:
        key = call(item(bound, 0), args)
        give_up_if_null(key, [])
        ways = f.call("PyDict_GetItem", POINTER, [item(bound, 1), key])
        release([key])
        f.when(~is_null(ways), lambda: try_each(ways))

    [keywords] = f.when(~is_null(kwargs), lambda: [f.call("PyDict_Size", I64, [kwargs])], [f.index(0)])
    f.when(keywords.equals(0), look_up)
    f.finish(f.call("PyObject_Call", POINTER, [item(bound, 2), args, kwargs]))
