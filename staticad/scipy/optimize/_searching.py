"""What the searches share: the user's function, its options and bounds, the loop, and the ways in which it ends."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.optimize

from staticad import tree
from staticad.control import while_loop
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.tracing import Traced
from staticad.frontend.values import Kind, Value
from staticad.ir import toposort
from staticad.numpy._mirror import as_traced, is_traced
from staticad.scipy._operands import as_real
from staticad.scipy._solving import fixed

Function: TypeAlias = Callable[..., Any]
State = TypeVar("State", bound=tuple[Any, ...])

EPS, TINY = float(np.finfo(float).eps), float(np.finfo(float).tiny)
LARGEST_DENSE = 100  # Unknowns. Beyond that, a search avoids dense matrices if it can.


class Outcome(enum.IntEnum):
    """The positive ones are successes, and are numbered as the `status` of `least_squares` is."""

    RUNNING = 0
    SMALL_GRADIENT = 1
    SMALL_GAIN = 2
    SMALL_STEP = 3
    TOO_MANY_STEPS = -1
    STALLED = -2
    NOT_FINITE = -3
    NO_SIGN_CHANGE = -4


MESSAGES: dict[int, str] = {
    Outcome.SMALL_GRADIENT: "The search converged: the gradient is within the tolerance of zero.",
    Outcome.SMALL_GAIN: "The search converged: a step lowers the cost by less than the tolerance.",
    Outcome.SMALL_STEP: "The search converged: a step is shorter than the tolerance.",
    Outcome.TOO_MANY_STEPS: "The search did not converge in the number of steps that it is allowed.",
    Outcome.STALLED: "The search makes no progress. There is no solution nearby, or the function is not smooth there.",
    Outcome.NOT_FINITE: "The function or its derivative is not finite, or the bounds or jac_sparsity are too narrow.",
    Outcome.NO_SIGN_CHANGE: "The function must have different signs at the two ends of the bracket.",
}


def first_of(*cases: tuple[Any, Outcome]) -> Any:
    """The outcome of the first case that holds, or `RUNNING`."""
    outcome: Any = np.int64(Outcome.RUNNING)
    for holds, value in reversed(cases):
        outcome = np.where(holds, int(value), outcome)
    return outcome


def status_of(outcome: Any, numbers: Mapping[Outcome, int], success: Any) -> Any:
    """The number that one of SciPy's functions has for it."""
    return np.select([outcome == int(failure) for failure in numbers], list(numbers.values()), success)


def searched(advanced: Callable[[State], State], first: State) -> State:
    """The state whose `outcome` is no longer `RUNNING`. No derivative goes through the loop."""
    [last] = while_loop(lambda state: state.outcome == Outcome.RUNNING, lambda state: [advanced(state)], [first])
    return type(first)(*tree.map(as_traced, fixed(last)))


def chosen(condition: Any, first: Any, second: Any) -> Any:
    """One of two trees."""
    return tree.map(lambda a, b: np.where(condition, a, b), first, second)


def largest(x: Any) -> Any:
    return np.max(abs(x))


def length(x: Any) -> Any:
    return np.sqrt(np.sum(x * x))


def natural_sizes(jacobian: Any, x: Any) -> Any:
    """For each unknown, its own size, or else that at which it would count beside the other terms of its equations."""
    terms = np.maximum(abs(jacobian) @ abs(x), TINY)
    shares = abs(jacobian).T @ (1 / terms)
    return np.maximum(abs(x), np.where(shares > 0, 1 / shares, 0.0))


def as_args(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def start_of(x0: Any) -> Any:
    start = as_real(x0)
    if not isinstance(start.size, int) or start.size == 0:
        raise ValueError(f"x0 must have a fixed number of elements, and at least one; got shape {start.shape}")
    return start


class UserFunction:
    """Of an array `like` this one, traced once. `check` gets its result as real numbers, and may reshape it."""

    def __init__(self, what: str, function: Function, like: Any, check: Function) -> None:
        def checked(x: Any) -> Any:
            given = function(x.copy()[()])
            with at_user_line(what):
                return check(as_real(given))

        self.what, self._trace = what, trace_for([like]) or default_main_program()
        self._traced = Traced.of(self._trace, checked, [like._value], what)
        with at_user_line(what):
            if self._traced.written:
                raise ValueError("the function writes to a state, but how often it is called is not defined")
        self._stored = self._traced.supplied(self._trace)

    def __call__(self, x: Any) -> Any:
        return as_traced(self._traced.inline(self._trace, [as_traced(x)._node], self._stored))

    def parameters(self) -> list[Any]:
        """The floating-point values from outside that it reads."""
        start = self._traced.start
        nodes = toposort(self._traced.body.outputs, lambda x: x.inputs if x.serial > start else ())
        outer = [x for x in nodes if x.serial <= start and x not in self._traced.cells and not x.op.multiple_results]
        floats = (x for x in (*outer, *self._stored) if x.dtype.kind in "fc" and x not in self._traced.body.binders)
        return [self._trace.new_handle(Value(x, Kind.ARRAY)) for x in floats]


def shaped_like(x: Any) -> Function:
    """A check for a `UserFunction`."""

    def check(y: Any) -> Any:
        if y.size != x.size:
            raise ValueError(f"the function must give one number for each of {x.size} unknowns, got shape {y.shape}")
        return y.reshape(x.shape)

    return check


def method_among(method: Any, names: Sequence[str]) -> str:
    if not isinstance(method, str) or method.lower() not in map(str.lower, names):
        raise ValueError(f"method must be one of {', '.join(names)}, got {method!r}")
    return method.lower()


def options_among(options: Mapping[str, Any] | None, names: Collection[str]) -> dict[str, Any]:
    """Those that are set. To display nothing is what happens anyway."""
    given = {name: x for name, x in (options or {}).items() if x is not None and (name != "disp" or x)}
    if unknown := given.keys() - names:
        raise TypeError(f"the option {min(unknown)} is not built for traced values; these are: {', '.join(names)}")
    return given


class Box(NamedTuple):
    """Bounds on a vector, of which any may be infinite."""

    lower: Any
    upper: Any

    @staticmethod
    def of(bounds: Any, size: int) -> Box | None:
        """From SciPy's `Bounds`, or a pair of lower and upper ones. None if they are known to bound nothing."""
        sides = (bounds.lb, bounds.ub) if isinstance(bounds, scipy.optimize.Bounds) else tuple(bounds)
        if len(sides) != 2 or any(as_traced(side).shape not in ((), (1,), (size,)) for side in sides):
            raise ValueError(f"expected lower and upper bounds, each one number or {size}")
        if not is_traced(sides):
            lower, upper = (np.asarray(side, float) for side in sides)
            if not np.all(lower <= upper):
                raise ValueError("a lower bound is above its upper bound")
            if np.all(lower == -np.inf) and np.all(upper == np.inf):
                return None
        return Box(*(np.broadcast_to(as_real(side), size) for side in sides))

    def clipped(self, x: Any) -> Any:
        return np.where(self.lower <= self.upper, np.clip(x, self.lower, self.upper), np.nan)

    def inside(self, x: Any) -> Any:
        """Barely off the bounds, at which a model such as `sqrt(x)` or `t / (x + t)` may have no slope."""
        margin = np.minimum(1e-10 * np.maximum(abs(self.clipped(x)), 1.0), (self.upper - self.lower) / 2)
        return np.where(x <= self.lower, self.lower + margin, np.where(x >= self.upper, self.upper - margin, x))

    def blocks(self, x: Any, direction: Any) -> Any:
        """For each variable, whether it is at a bound that `direction` would take it across."""
        return ((x <= self.lower) & (direction < 0)) | ((x >= self.upper) & (direction > 0))


def free_gradient(box: Box | None, x: Any, gradient: Any) -> Any:
    """It is zero at a minimum."""
    return gradient if box is None else np.where(box.blocks(x, -gradient), 0.0, gradient)
