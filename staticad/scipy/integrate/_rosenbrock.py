"""One step of the stiff method: Rodas5P, with the coefficients of G. Steinebach, BIT 63, 27 (2023).

A Rosenbrock method takes one factorization and no iteration, so a step is straight-line code that maps and
differentiates as any other. It is L-stable and of order 5, given the exact Jacobian, which is at hand here.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from staticad import func
from staticad.func._implicit import implicit
from staticad.scipy._jacobians import jacobian_in, sparse_pattern
from staticad.scipy._solving import finite_or_zero, fixed
from staticad.scipy.integrate._runge_kutta import Slope, Step, alternating_offset, combined, with_stages

_LARGEST_DENSE = 48  # Unknowns. Up to here, a dense factorization is as quick as any.

_GAMMA = 0.21193756319429014
_NODES = (0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1)
_TIME_WEIGHTS = (_GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0)
_FINAL = (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946)
# fmt: off
_STATE_WEIGHTS = (
    (),
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    _FINAL,
    (*_FINAL, 1),
    (*_FINAL, 1, 1),
)
_COUPLINGS = (
    (),
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627),
)
_CURVE_WEIGHTS = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)
# fmt: on


def _stage_solver(of_state: Callable[[Any], Any], y: Any, factor: Any) -> Callable[[Any], Any]:
    """`r -> inv(1 - factor * J) @ r`. A large Jacobian is only factorized, and derivatives take products with it."""
    if len(y) <= _LARGEST_DENSE:
        return functools.partial(np.linalg.solve, np.eye(len(y)) - factor * finite_or_zero(func.jacfwd(of_state)(y)))
    sparse = importlib.import_module("staticad.scipy.sparse")
    if (pattern := sparse_pattern(of_state, y)) is None:
        matrix, solve = np.eye(len(y)) - factor * func.jacfwd(of_state)(fixed(y)), np.linalg.solve
    else:
        matrix = sparse.eye_array(len(y)) - factor * jacobian_in(pattern, of_state, fixed(y))[0]
        solve = sparse.linalg.spsolve

    def solved(side: Any) -> Any:
        def residual(k: Any) -> Any:
            return k - factor * func.jvp(of_state, [y], [k])[1] - side

        solvers = (functools.partial(solve, each) for each in (matrix, matrix.T))
        return implicit("solve_ivp", solve(matrix, side), residual, *solvers)

    return solved


class Rosenbrock:
    """An infinite derivative at a step's start counts as zero. The estimate of the error then sets the step."""

    error_order, evaluations, is_stiff = 5, len(_NODES), True

    def step(self, slope: Slope, t: Any, y: Any, h: Any, *, in_loop: bool) -> Step:
        solve = _stage_solver(lambda y: slope(t, y), y, _GAMMA * h)
        first, by_time = func.jvp(lambda t: slope(t, y), [t], [np.float64(1)])
        drift = h * finite_or_zero(by_time)

        def stage(node: Any, time_weight: Any, offset: Any, coupled: Any) -> Any:
            return solve(_GAMMA * (h * (slope(t + node * h, y + offset) + time_weight * drift) + coupled))

        known = [solve(_GAMMA * h * (first + _TIME_WEIGHTS[0] * drift))]
        numbers, rows = [_NODES[1:], _TIME_WEIGHTS[1:]], [_STATE_WEIGHTS[1:], _COUPLINGS[1:]]
        moves = with_stages(known, y, stage, numbers, rows, in_loop)
        move = combined((*_FINAL, 1, 1, 1), moves)
        return Step(first, y + move, [moves[-1]], [move, *(combined(weights, moves) for weights in _CURVE_WEIGHTS)])

    def offset(self, curve: Sequence[Any], fraction: Any) -> Any:
        move, first, second, third = curve
        return alternating_offset([move, first, second + fraction * third], fraction)

    def error(self, sizes: Sequence[Any]) -> Any:
        return sizes[0]

    def curve_length(self) -> int:
        return 1 + len(_CURVE_WEIGHTS)
