"""Elementwise arithmetic and mathematical functions."""

from __future__ import annotations

import math

from staticad import prims
from staticad.ir import Node, Operand, as_dtype, complex_dtype
from staticad.ops.arguments import as_float, promote
from staticad.ops.original import DTypeLike, Original, original
from staticad.prims.piecewise import with_nan_slope

_SINC_TERMS = 20


def _unary(
    primitive: prims.Elementwise, doc: str, *, to_float: bool = True, activation: bool = False, is_real: bool = False
) -> Original[..., Node]:
    def body(x: Node) -> Node:
        return primitive(as_float(x) if to_float else x)

    body.__doc__ = doc
    namespaces = ("tensor", "functional") if activation else ("tensor",)
    return original(primitive.twin.name, namespaces=namespaces, takes_complex=not is_real)(body)


def _binary(
    name: str, primitive: prims.Elementwise, doc: str, *, to_float: bool = False, is_real: bool = False
) -> Original[..., Node]:
    def body(x: Operand, y: Operand) -> Node:
        return primitive(*promote(x, y, to_float=to_float))

    body.__doc__ = doc
    return original(name, takes_complex=not is_real)(body)


add = _binary("add", prims.add, "`x + y`, broadcast.")
subtract = _binary("subtract", prims.sub, "`x - y`, broadcast.")
multiply = _binary("multiply", prims.mul, "`x * y`, broadcast.")
divide = _binary("divide", prims.div, "`x / y`, broadcast. Integers give float32.", to_float=True)
maximum = _binary(
    "maximum", prims.maximum, "The larger of `x` and `y`, or NaN. A tie gives each half the derivative.", is_real=True
)
minimum = _binary(
    "minimum", prims.minimum, "The smaller of `x` and `y`, or NaN. A tie gives each half the derivative.", is_real=True
)
hypot = _binary("hypot", prims.hypot, "`sqrt(x**2 + y**2)` without overflow.", to_float=True, is_real=True)
atan2 = _binary(
    "atan2", prims.atan2, "The angle of the point whose ordinate is `x` and abscissa `y`.", to_float=True, is_real=True
)

neg = _unary(prims.neg, "`-x`.", to_float=False)
sign = _unary(prims.sign, "-1, 0 or 1, by the sign of `x`. For a complex `x`, `x / abs(x)`.", to_float=False)
floor = _unary(prims.floor, "The largest whole number not above `x`.", is_real=True)
ceil = _unary(prims.ceil, "The smallest whole number not below `x`.", is_real=True)
sqrt = _unary(prims.sqrt, "The square root.")
exp = _unary(prims.exp, "The exponential function.")
expm1 = _unary(prims.expm1, "`exp(x) - 1`, accurate near zero.")
log = _unary(prims.log, "The natural logarithm.")
log1p = _unary(prims.log1p, "`log(1 + x)`, accurate near zero.")
sin = _unary(prims.sin, "The sine.")
cos = _unary(prims.cos, "The cosine.")
tan = _unary(prims.tan, "The tangent.")
asin = _unary(prims.asin, "The inverse sine.")
acos = _unary(prims.acos, "The inverse cosine.")
atan = _unary(prims.atan, "The inverse tangent.")
sinh = _unary(prims.sinh, "The hyperbolic sine.")
cosh = _unary(prims.cosh, "The hyperbolic cosine.")
tanh = _unary(prims.tanh, "The hyperbolic tangent.", activation=True)
asinh = _unary(prims.asinh, "The inverse hyperbolic sine.")
acosh = _unary(prims.acosh, "The inverse hyperbolic cosine.")
atanh = _unary(prims.atanh, "The inverse hyperbolic tangent.")
lgamma = _unary(prims.lgamma, "The logarithm of the magnitude of the gamma function.", is_real=True)
sigmoid = _unary(prims.sigmoid, "`1 / (1 + exp(-x))`.", activation=True, is_real=True)
erf = _unary(prims.erf, "The error function.", is_real=True)
erfc = _unary(prims.erfc, "`1 - erf(x)`, accurate in the tail.", is_real=True)


@original(takes_complex=True)
def abs(x: Node) -> Node:
    """The magnitude of `x`. Its derivative at zero is zero."""
    return prims.modulus(prims.real(x), prims.imag(x)) if x.dtype.kind == "c" else prims.abs(x)


@original(takes_complex=True)
def pow(x: Operand, y: Operand) -> Node:
    """`x ** y`. Integers give integers, unless `y` is a negative Python number."""
    a, b = promote(x, y)
    if a.dtype.kind != "i" or (isinstance(y, int) and y < 0):
        return prims.pow(*promote(x, y, to_float=True))
    if isinstance(y, int):
        return prims.whole_power(a, y)
    # From the 64th power on, and below the 0th, only the bases 0, 1 and -1 have a result that fits.
    a, b = prims.conform(a, b)
    bits = prims.select((b < 0) | (b > 63), 62 + prims.remainder(b, 2), b)
    power, square = prims.select((b < 0) & (prims.abs(a) > 1), 0, prims.constant(1, a.dtype)), a
    for _ in range(6):
        power = prims.select(prims.remainder(bits, 2) > 0, power * square, power)
        bits, square = prims.floor_divide(bits, 2), square * square
    return power


def _division(primitive: prims.Elementwise, x: Operand, y: Operand) -> Node:
    a, b = prims.conform(*promote(x, y))  # A divisor that meets no element is no fault.
    return primitive(a, prims.check_divisor(b) if b.dtype.kind == "i" else b)


@original()
def floor_divide(x: Operand, y: Operand) -> Node:
    """`x // y`, as in Python. An integer divisor of zero fails the run."""
    return _division(prims.floor_divide, x, y)


@original()
def remainder(x: Operand, y: Operand) -> Node:
    """`x % y`, with the sign of `y` as in Python. An integer divisor of zero fails the run."""
    return _division(prims.remainder, x, y)


mod = original("mod")(remainder.body)


@original()
def trunc(input: Node) -> Node:
    """`input` rounded toward zero."""
    return prims.trunc(input) if input.dtype.kind == "f" else input


@original(takes_complex=True)
def round(x: Node) -> Node:
    """The nearest whole number. A half goes to the even one."""
    return prims.rint(x) if x.dtype.kind in "fc" else x


@original()
def sinc(x: Node) -> Node:
    """`sin(pi x) / (pi x)`, and 1 at zero."""
    x = as_float(x)
    # Near zero the quotient's derivatives cancel, so a Taylor series serves there, with terms to spare for them.
    square = prims.pow(math.pi * x, 2)
    series = prims.zeros_like(x)
    for n in reversed(range(_SINC_TERMS)):
        series = 1 - square * series / ((2 * n + 2) * (2 * n + 3))
    whole = prims.rint(x)  # Taking it off first keeps the zeros of the sine exact.
    sign = 1 - 2 * prims.abs(whole - 2 * prims.rint(whole / 2))
    return prims.select(prims.abs(x) < 0.9, series, sign * prims.sin(math.pi * (x - whole)) / (math.pi * x))


@original()
def digamma(x: Node) -> Node:
    """The derivative of `lgamma`."""
    return prims.digamma(as_float(x))


@original()
def logit(x: Node, eps: float | None = None) -> Node:
    """`log(x / (1 - x))`, after clipping `x` to `[eps, 1 - eps]` if `eps` is given."""
    p = as_float(x if eps is None else clip(x, eps, 1 - eps))
    return prims.select(prims.abs(p - 0.5) < 0.25, 2 * prims.atanh(2 * p - 1), prims.log(p) - prims.log1p(-p))


@original(takes_complex=True)
def square(x: Node) -> Node:
    """`x ** 2`."""
    return pow(x, 2)


@original(takes_complex=True)
def reciprocal(x: Node) -> Node:
    """`1 / x`."""
    return 1 / as_float(x)


@original(takes_complex=True)
def rsqrt(x: Node) -> Node:
    """`1 / sqrt(x)`."""
    return 1 / sqrt(x)


@original(takes_complex=True)
def log2(x: Node) -> Node:
    """The logarithm to base 2."""
    return log(x) / math.log(2)


@original(takes_complex=True)
def log10(x: Node) -> Node:
    """The logarithm to base 10."""
    return log(x) / math.log(10)


@original(keeps_dtypes=True, takes_complex=True)
def scale(x: Node, scale: Operand = 1.0, bias: float = 0.0, bias_after_scale: bool = True) -> Node:
    """`scale * x + bias`, or `scale * (x + bias)`, in the dtype of `x`."""
    scaled = add(multiply(x, scale), bias) if bias_after_scale else multiply(add(x, bias), scale)
    return prims.cast(scaled, complex_dtype(x.dtype) if scaled.dtype.kind == "c" else x.dtype)


@original()
def clip(x: Node, min: Operand | None = None, max: Operand | None = None) -> Node:
    """`x` limited to `[min, max]`, or NaN if any of them is. At a bound the derivative is that of `x`."""
    x = with_nan_slope(x)
    if min is not None:
        x, min = promote(x, min)
        x = prims.select((x < min) | ~(min <= min), min, x)
    if max is not None:
        x, max = promote(x, max)
        x = prims.select((x > max) | ~(max <= max), max, x)
    return x


@original(takes_complex=True)
def cast(x: Node, dtype: DTypeLike) -> Node:
    """`x` converted to `dtype`."""
    return prims.cast(x, as_dtype(dtype))


@original(takes_complex=True)
def assign(x: Node) -> Node:
    """A new Variable equal to `x`. Derivatives pass through it."""
    return x


@original(takes_complex=True)
def clone(x: Node) -> Node:
    """The same as `assign`."""
    return x


@original(differentiable=False, takes_complex=True)
def detach(x: Node) -> Node:
    """A Variable equal to `x` that every derivative treats as a constant."""
    return prims.stop_gradient(x)
