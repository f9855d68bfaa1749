"""The C expression for each elementwise primitive. Names in `op::` are defined in `prelude.cuh`."""

from __future__ import annotations

import math

from staticad import prims
from staticad.engines.failures import status_of
from staticad.ir import Array, DType
from staticad.prims import randomness

C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "int64": "i64", "bool": "bool"}


def _random_uniform() -> str:
    bits = f"(u64){{0}} + (u64){{1}} * {randomness.INCREMENT}ULL"
    for shift, multiplier in randomness.ROUNDS:
        bits = f"op::mix({bits}, {shift}) * {multiplier}ULL"
    fraction = f"op::mix({bits}, {randomness.LAST_SHIFT}) >> {64 - randomness.FRACTION_BITS}"
    return f"(double)({fraction}) * 0x1p-{randomness.FRACTION_BITS}"


_SPELLED: dict[prims.Elementwise, str] = {
    prims.afresh: "{0}",
    prims.cast: "({type}){0}",
    prims.div: "{0} / {1}",
    prims.equal: "{0} == {1}",
    prims.less: "{0} < {1}",
    prims.less_equal: "{0} <= {1}",
    prims.logical_not: "!{0}",
    prims.common_bits: "{0} & {1}",
    prims.select: "{0} ? {1} : {2}",
    prims.random_uniform: _random_uniform(),
}
_IN_PRELUDE = {
    *(prims.add, prims.sub, prims.mul, prims.neg, prims.abs, prims.sign, prims.maximum, prims.minimum),
    *(prims.sech2, prims.sigmoid, prims.softplus, prims.floor_divide, prims.remainder),
}


def expression(op: prims.Elementwise, dtype: DType, *operands: str) -> str:
    """A primitive that is not listed above has its namesake in CUDA's math library."""
    if op in _SPELLED:
        return _SPELLED[op].format(*operands, type=C_TYPES[dtype.name])
    if isinstance(op, prims.Check):
        name = "check_nonzero" if isinstance(op, prims.NonZero) else op.twin.name
        return f"op::{name}({', '.join(operands)}, status, {status_of(op)})"
    namespace = "op::" if op in _IN_PRELUDE else ""
    return f"{namespace}{op.libm or op.twin.name}({', '.join(operands)})"


def literal(scalar: Array) -> str:
    value, kind = scalar.item(), scalar.dtype.kind
    if kind != "f":
        text = f"{int(value) % 2**64}ULL" if value == -(2**63) else f"{int(value)}LL"
    elif math.isfinite(value):
        text = repr(value)
    else:
        text = f"__longlong_as_double({scalar.astype('float64').view('int64')}LL)"
    return f"({C_TYPES[scalar.dtype.name]}){text}"
