"""Integrals of functions.

An adaptive one is the solution of `y' = f(x)`. So the error of its derivatives is controlled as well, and a jump of the
integrand that moves with a parameter is located, and has its part in them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.integrate
import scipy.special

from staticad.frontend.lines import at_user_line
from staticad.frontend.ufuncs import kind_of
from staticad.func import vmap
from staticad.numpy._known import computed
from staticad.numpy._mirror import Either, is_traced, mirrors
from staticad.scipy._operands import as_double, as_real, nan_unless
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._initial_values import solve_ivp

_MARGIN = 2.0**-16  # Of the unit interval. It keeps the integrand 7e-10 of the range away from each limit.
_LONGEST_STEP = 1 / 16
_STEPS_PER_INTERVAL = 200
_ANY_ERROR = 1e300
_SHARE_OF_STEP = 0.01  # Of the tolerance, since the errors of the steps add up.


def _infinite_sign(limit: Any) -> float:
    return 0.0 if is_traced(limit) or not np.isinf(limit) else float(np.sign(limit))


def _eased(u: Any) -> Any:
    """It is flat at 0 and at 1, which takes away an inverse square root there."""
    return u * u * (3 - 2 * u)


def _placed(u: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """The point between the limits for a `u` between 0 and 1, and its derivative by `u`."""
    done, left, speed = _eased(u), _eased(1 - u), 6 * u * (1 - u)
    toward_a, toward_b = _infinite_sign(a), _infinite_sign(b)
    if not toward_a and not toward_b:
        return a * left + b * done, (b - a) * speed
    origin = 0.0 if toward_a and toward_b else b if toward_a else a
    x = origin + toward_a * left / done + toward_b * done / left
    return x, (toward_b / (left * left) - toward_a / (done * done)) * speed


def _slopes(value: Any) -> list[Any]:
    """Of the integral; of a clock, without which any sensitivity would pass for a shift in time; and of the mass."""
    return [value, 1.0, fixed(abs(value))]


def _in_margins(integrand: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The integral over both margins, under straight lines, and what the curvature there may add to it."""
    gaps = _MARGIN * np.arange(1, 4)
    near, middle, far = vmap(integrand)(as_real(np.stack([gaps, 1 - gaps], 1).ravel())).reshape(3, 2)
    return _MARGIN * (1.5 * near - 0.5 * middle).sum(), _MARGIN * abs(near - 2 * middle + far).sum()


@mirrors(scipy.integrate.quad, calls_back=True)
def quad(
    func: Callable[..., Any],
    a: Either,
    b: Either,
    args: Either = (),
    full_output: Either = 0,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: Any = None,
    weight: Any = None,
    wvar: Any = None,
    wopts: Any = None,
    maxp1: int = 50,
    limlst: int = 50,
    complex_func: bool = False,
) -> Any:
    """It gives the tolerance for the error, with `epsrel` relative to the integral of `|func|`. A failure is NaN."""
    args = args if isinstance(args, tuple) else (args,)
    if not is_traced(a, b, args) and not (callable(func) and is_traced(func(float(_placed(0.47, a, b)[0]), *args))):
        options = full_output, epsabs, epsrel, limit, points, weight, wvar, wopts, maxp1, limlst, complex_func
        return computed(scipy.integrate.quad, (func, a, b, args, *options), {})
    with at_user_line("quad"):
        for name, is_given in (("full_output", full_output), ("points", points is not None), ("weight", weight)):
            if is_given:
                raise TypeError(f"the option {name} is not built for traced values; leave it out")
        a, b = (as_real(x).reshape(()) if is_traced(x) else float(x) for x in (a, b))

    def integrand(u: Any) -> Any:
        x, speed = _placed(u, a, b)
        value = as_double(func(x, *args))
        with at_user_line("quad"):
            if value.size != 1 or (kind_of(value) == "c" and not complex_func):
                raise TypeError("the function must give one number, and a real one unless complex_func is set")
        return value.reshape(()) * speed

    solution = solve_ivp(
        lambda u, _: _slopes(integrand(u)),
        (_MARGIN, 1 - _MARGIN),
        np.zeros(3, complex if complex_func else float),
        "DOP853",
        rtol=_SHARE_OF_STEP * epsrel,
        atol=np.array([_SHARE_OF_STEP * epsabs, _SHARE_OF_STEP * epsabs, _ANY_ERROR]),
        first_step=_LONGEST_STEP,
        max_step=_LONGEST_STEP,
        max_steps=_STEPS_PER_INTERVAL * limit,
    )
    body, _, mass = solution.y[:, -1]
    margins, doubt = _in_margins(integrand)
    tolerance = fixed(np.maximum(epsabs, epsrel * abs(mass)))
    has_converged = solution.success & (doubt <= tolerance)
    return nan_unless(has_converged, body + margins), np.where(has_converged, tolerance, np.inf)


@mirrors(scipy.integrate.fixed_quad, calls_back=True)
def fixed_quad(func: Callable[..., Any], a: Either, b: Either, args: Either = (), n: int = 5) -> tuple[Any, None]:
    if _infinite_sign(a) or _infinite_sign(b):
        raise ValueError("fixed_quad: the limits must be finite; use quad")
    nodes, weights = scipy.special.roots_legendre(n)
    return (b - a) / 2 * np.sum(weights * func(a + (b - a) * (nodes + 1) / 2, *args), axis=-1), None
