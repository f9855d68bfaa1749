"""Measure the native elementary functions against mpmath, in units of the last place: `python -m tools.ulp`."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

import staticad as sd


def signed(points):
    return np.r_[points, -points]


def whole_range(rng, limits, count):
    return 2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1e-3, count)


def close_to(centre, rng, limits, count):
    """On both sides, and as close as the precision allows."""
    return centre + rng.choice([-1, 1], count) * 2.0 ** -rng.uniform(1, limits.nmant, count)


def singles(rng, limits, count):
    near_zeros = rng.integers(1, 30_000, count) * (np.pi / 2)
    near_one_and_two = close_to(rng.integers(1, 3, count), rng, limits, count)
    spans = [rng.uniform(0, top, count) for top in (1, 4, 30, np.log(limits.max) + 1)]
    return [signed(np.concatenate([whole_range(rng, limits, count), near_zeros, near_one_and_two, *spans]))]


def within_one(rng, limits, count):
    """All that is outside the domain of `asin` is replaced by its reciprocal."""
    [x] = singles(rng, limits, count)
    return [np.divide(1, x, out=x, where=abs(x) > 1)]


def pairs(rng, limits, count):
    """The second is unrelated to the first, or of about its size."""
    first = np.tile(singles(rng, limits, count // 2 + 1)[0], 2)
    half = first.size // 2
    return [first, np.r_[rng.permutation(first[:half]), first[half:] * rng.uniform(-1, 1, half)]]


def powers(rng, limits, count):
    """The results cover the whole range, since the largest and the smallest are the hardest. So are bases near √2."""
    [bases] = singles(rng, limits, count)
    bases = np.r_[bases, rng.uniform(0.69, 0.73, count), rng.uniform(1.38, 1.45, count)].astype(limits.dtype)
    bases = bases[~np.isin(bases, [-1, 0, 1])].astype(float)
    logarithms = rng.uniform(limits.minexp, limits.maxexp, bases.size) * rng.choice([0.01, 1, 1], bases.size)
    exponents = logarithms / np.log2(abs(bases))
    return [bases, np.where(bases < 0, np.rint(exponents), exponents)]


def exact_lgamma(x):
    return mpmath.inf if x <= 0 and x == int(x) else mpmath.loggamma(x).real


class Function(NamedTuple):
    native: Callable
    exact: Callable
    draw: Callable = singles


FUNCTIONS = {
    "exp": Function(sd.exp, mpmath.exp),
    "expm1": Function(sd.expm1, mpmath.expm1),
    "log": Function(sd.log, mpmath.log),
    "log1p": Function(sd.log1p, mpmath.log1p),
    "sin": Function(sd.sin, mpmath.sin),
    "cos": Function(sd.cos, mpmath.cos),
    "tan": Function(sd.tan, mpmath.tan),
    "atan": Function(sd.atan, mpmath.atan),
    "tanh": Function(sd.tanh, mpmath.tanh),
    "sech2": Function(lambda x: sd.autograd.grad(sd.tanh(x), x), lambda x: mpmath.sech(x) ** 2),
    "sigmoid": Function(sd.sigmoid, mpmath.sigmoid),
    "softplus": Function(
        lambda x: sd.nn.functional.softplus(x, threshold=np.inf), lambda x: mpmath.log1p(mpmath.exp(x))
    ),
    "erf": Function(sd.erf, mpmath.erf),
    "erfc": Function(sd.erfc, lambda x: mpmath.erfc(max(-40, min(x, 40)))),
    "pow": Function(sd.pow, mpmath.power, powers),
    "hypot": Function(sd.hypot, mpmath.hypot, pairs),
    "atan2": Function(sd.atan2, mpmath.atan2, pairs),
    "asin": Function(sd.asin, mpmath.asin, within_one),
    "acos": Function(sd.acos, mpmath.acos, within_one),
    "sinh": Function(sd.sinh, mpmath.sinh),
    "cosh": Function(sd.cosh, mpmath.cosh),
    "asinh": Function(sd.asinh, mpmath.asinh),
    "acosh": Function(sd.acosh, mpmath.acosh),
    "atanh": Function(sd.atanh, mpmath.atanh, within_one),
    "lgamma": Function(sd.lgamma, exact_lgamma),
}


def arguments(name, dtype, count):
    """An array for each operand, with about `count` points from each range and sign."""
    return [x.astype(dtype) for x in FUNCTIONS[name].draw(np.random.default_rng(0), np.finfo(dtype), count)]


def errors(name, operands, executor):
    """The error in ULP at each point where the exact result is a normal number."""
    function, limits, program = FUNCTIONS[name], np.finfo(operands[0].dtype), sd.Program()
    feed = {f"x{i}": x for i, x in enumerate(operands)}
    with sd.program_guard(program, sd.Program()):
        y = function.native(*(sd.data(key, x.shape, x.dtype) for key, x in feed.items()))
    found = []
    with mpmath.workprec(120):
        for *point, got in np.transpose([*operands, *executor.run(program, feed, y)]).tolist():
            want = function.exact(*map(mpmath.mpf, point))
            if want.imag == 0 and float(limits.tiny) <= abs(want) <= float(limits.max):
                found.append(float(abs(got - want) / float(np.spacing(limits.dtype.type(abs(want))))))
    return np.array(found)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--count", type=int, default=1000, help="points for each range and sign; there are about 14 times as many"
    )
    count, executor = parser.parse_args(argv).count, sd.Executor(engine="native")
    if count < 1:
        parser.error("--count must be 1 or more")
    print("| Function | Most ULP, float32 | Most ULP, float64 | Points, float32 | Points, float64 |")
    print("|---|---|---|---|---|")
    for name in FUNCTIONS:
        single, double = (errors(name, arguments(name, dtype, count), executor) for dtype in ("float32", "float64"))
        print(f"| `{name}` | {single.max():.2f} | {double.max():.2f} | {single.size} | {double.size} |", flush=True)


if __name__ == "__main__":
    main()
