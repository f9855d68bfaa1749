"""Calls of the C library, for functions without vector code and for the rare arguments that it cannot take."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from staticad.engines.native.assembly import Type, Value


def by_lanes(libm_name: str, *operands: Value) -> Value:
    """Call a function of the C library on each lane."""
    f, type = operands[0].f, operands[0].type
    symbol = f"{libm_name}f" if type.bits == 32 else libm_name
    if not type.lanes:
        return f.call(symbol, type, operands, pure=True)
    return each_lane(libm_name, lambda *scalars: scalars[0].f.call(symbol, Type(type.element), scalars), operands)


def each_lane(name: str, call: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """`call` on the scalars of each lane, through one helper of that `name` per module."""
    f, type = operands[0].f, operands[0].type
    name = f"lanes.{name}.{type.suffix}"
    if name not in f.module.functions:
        helper = f.module.function(name, type, [type] * len(operands))
        result = Value(helper, type, "poison") if type.lanes else call(*helper.parameters)
        for lane in range(type.lanes):
            y = call(*(parameter.lane(lane) for parameter in helper.parameters))
            result = helper.emit(type, f"insertelement {result}, {y}, i32 {lane}")
        helper.finish(result)
    return f.call(name, type, operands, pure=True)


def except_where(hard: Value, y: Value, libm_name: str, *operands: Value) -> Value:
    """`y`, but libm's result in the `hard` lanes. A vector that has none only pays for a branch."""
    needed = hard.any() if hard.type.lanes else hard
    return y.f.when(needed, lambda: [hard.select(by_lanes(libm_name, *operands), y)], [y])[0]
