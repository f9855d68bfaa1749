"""The code for each elementwise primitive."""

from __future__ import annotations

import operator
from collections.abc import Callable

from staticad import prims
from staticad.engines.native import vector_math
from staticad.engines.native.assembly import Type, Value
from staticad.ir import DType


def _cast(x: Value, target: Type) -> Value:
    source = x.type
    if target.bits == 1:
        return x.differs(0)
    if source.bits == 1:
        return x.select(x.f.constant(target, 1), 0)
    if source.is_float and not target.is_float:
        # Out of range the result is poison, which `freeze` turns into whatever the processor gives.
        return x.f.pure(target, f"freeze {x.convert('fptosi', target)}")
    if target.is_float and not source.is_float:
        return x.convert("sitofp", target)
    wider, narrower = ("fpext", "fptrunc") if source.is_float else ("sext", "trunc")
    return x.convert(wider if target.bits > source.bits else narrower, target)


_OWN_CODE: dict[prims.Elementwise, Callable[..., Value]] = {
    prims.add: lambda a, b: a | b if a.type.bits == 1 else a + b,
    prims.mul: lambda a, b: a & b if a.type.bits == 1 else a * b,
    prims.sub: operator.sub,
    prims.div: operator.truediv,
    prims.neg: operator.neg,
    prims.abs: abs,
    prims.equal: Value.equals,
    prims.less: operator.lt,
    prims.less_equal: operator.le,
    prims.logical_not: operator.invert,
    prims.select: Value.select,
    prims.maximum: lambda a, b: ((a > b) | a.differs(a)).select(a, b),
    prims.minimum: lambda a, b: ((a < b) | a.differs(a)).select(a, b),
    prims.sign: lambda x: (x > 0).select(1, (x < 0).select(-1, abs(x))),
    prims.floor: lambda x: x.intrinsic("floor"),
    prims.ceil: lambda x: x.intrinsic("ceil"),
    prims.sqrt: lambda x: x.intrinsic("sqrt"),
}


def compute(op: prims.Elementwise, dtype: DType, *operands: Value) -> Value:
    """A primitive that is not listed above and names no libm function has its namesake in `vector_math`."""
    if op is prims.cast:
        return _cast(operands[0], Type.of(dtype, operands[0].type.lanes))
    if op.libm is not None:
        return vector_math.by_lanes(op.libm, *operands)
    code: Callable[..., Value] = _OWN_CODE.get(op) or getattr(vector_math, op.twin.name)
    return code(*operands)
