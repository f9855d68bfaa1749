"""Measure the native elementary functions against mpmath, in units of the last place: `python -m tools.ulp`."""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

import staticad as sd


class Function(NamedTuple):
    native: Callable
    exact: Callable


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
}


def arguments(dtype, count):
    """`count` points from each of six ranges, with both signs."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    whole_range = 2.0 ** rng.uniform(limits.minexp, limits.maxexp - 1, count)
    near_zeros = rng.integers(1, 30_000, count) * (np.pi / 2)
    positive = np.r_[whole_range, near_zeros, *(rng.uniform(0, top, count) for top in (1, 4, 30, np.log(limits.max)))]
    return np.r_[positive, -positive].astype(dtype)


def errors(name, x, executor):
    """The error in ULP at each point of `x` where the exact result is a normal number."""
    function, limits, program = FUNCTIONS[name], np.finfo(x.dtype), sd.Program()
    with sd.program_guard(program, sd.Program()):
        y = function.native(sd.data("x", x.shape, x.dtype))
    found = []
    with mpmath.workprec(120):
        for point, got in zip(x.tolist(), executor.run(program, {"x": x}, y)[0].tolist(), strict=True):
            want = function.exact(mpmath.mpf(point))
            if want.imag == 0 and float(limits.tiny) <= abs(want) <= float(limits.max):
                found.append(float(abs(got - want) / float(np.spacing(limits.dtype.type(abs(want))))))
    return np.array(found)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--count", type=int, default=1000, help="points for each range and sign; there are 12 times as many"
    )
    count, executor = parser.parse_args(argv).count, sd.Executor(engine="native")
    if count < 1:
        parser.error("--count must be 1 or more")
    print("| Function | Most ULP, float32 | Most ULP, float64 | Points, float32 | Points, float64 |")
    print("|---|---|---|---|---|")
    for name in FUNCTIONS:
        single, double = (errors(name, arguments(dtype, count), executor) for dtype in ("float32", "float64"))
        print(f"| `{name}` | {single.max():.2f} | {double.max():.2f} | {single.size} | {double.size} |", flush=True)


if __name__ == "__main__":
    main()
