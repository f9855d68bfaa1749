"""The code for each elementwise primitive."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from staticad import prims
from staticad.engines.native import vector_math
from staticad.engines.native.assembly import Type, Value
from staticad.engines.native.scipy_routines import call_routine
from staticad.ir import DType
from staticad.prims import randomness

_MOST_INLINED = 64


def _cast(x: Value, target: Type) -> Value:
    source = x.type
    if source == target:
        return x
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


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Python's `divmod`, signs of zeros included, from the division that rounds toward zero."""
    if a.type.is_float:
        rest = vector_math.fmod(a, b)
        quotient = (a - rest) / b
    else:  # The processor traps on a zero divisor, which an unused lane may hold, and on the lowest integer over -1.
        quotient = b.equals(-1).select(-a, a // (b.equals(0) | b.equals(-1)).select(1, b))
        rest = a - quotient * b
    wrong_side = ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))
    quotient, rest = wrong_side.select(quotient - 1, quotient), wrong_side.select(rest + b, rest)
    if not a.type.is_float:
        return quotient, rest
    floor = quotient.intrinsic("floor")
    whole = (quotient - floor > 0.5).select(floor + 1, floor).intrinsic("copysign", a / b)
    return b.equals(0).select(a / b, whole), rest.intrinsic("copysign", b)


def _random_uniform(key: Value, counter: Value) -> Value:
    bits = key + counter * randomness.INCREMENT
    for shift, multiplier in randomness.ROUNDS:
        bits = (bits ^ bits.unsigned_shift(shift)) * multiplier
    fraction = (bits ^ bits.unsigned_shift(randomness.LAST_SHIFT)).unsigned_shift(64 - randomness.FRACTION_BITS)
    return _cast(fraction, key.type.of_elements("double")) * 2.0**-randomness.FRACTION_BITS


def checked(op: prims.Check, value: Value, *bounds: Value) -> tuple[Value, Value]:
    """A value that is safe to use, and where the one given was not."""
    if isinstance(op, prims.NonZero):
        return value, value.equals(0)
    [length] = bounds
    wrapped = (value < 0).select(value + length, value)
    outside = (wrapped < 0) | (wrapped >= length)
    return outside.select(0, wrapped), outside


_OWN_CODE: dict[prims.Elementwise, Callable[..., Value]] = {
    prims.add: lambda a, b: a | b if a.type.bits == 1 else a + b,
    prims.mul: lambda a, b: a & b if a.type.bits == 1 else a * b,
    prims.common_bits: operator.and_,
    prims.sub: operator.sub,
    prims.div: operator.truediv,
    prims.neg: operator.neg,
    prims.abs: abs,
    prims.afresh: lambda x: x,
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
    prims.trunc: lambda x: x.intrinsic("trunc"),
    prims.rint: lambda x: x.intrinsic("rint"),
    prims.floor_divide: lambda a, b: _divmod(a, b)[0],
    prims.remainder: lambda a, b: _divmod(a, b)[1],
    prims.random_uniform: _random_uniform,
    prims.sqrt: lambda x: x.intrinsic("sqrt"),
}


def compute(op: prims.Elementwise, dtype: DType, *operands: Value) -> Value:
    """A primitive that is not listed above has its namesake in `vector_math`, or else names SciPy's or libm's code."""
    if op is prims.cast:
        return _cast(operands[0], Type.of(dtype, operands[0].type.lanes))
    if op in _OWN_CODE:
        return _OWN_CODE[op](*operands)
    if isinstance(op, prims.special.Special):
        return call_routine(op, operands)
    name = op.twin.name
    if op.libm is not None and name not in vector_math.ROUTINES:
        return vector_math.by_lanes(op.libm, *operands)
    return _inlined_or_called(name, vector_math.ROUTINES[name], operands)


def _inlined_or_called(name: str, routine: Callable[..., Value], operands: Sequence[Value]) -> Value:
    """A routine takes LLVM milliseconds wherever it is written out, so a program that has very many shares the rest."""
    f, type = operands[0].f, operands[0].type
    f.module.inlined += 1
    if f.module.inlined <= _MOST_INLINED:
        return routine(*operands)
    name = f"shared.{name}.{type.suffix}"
    if name not in f.module.functions:
        shared = f.module.function(name, type, [x.type for x in operands])
        shared.finish(routine(*shared.parameters))
    return f.call(name, type, operands, pure=True)
