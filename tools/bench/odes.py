"""ODE solvers at equal achieved error. Each contender runs at the loosest tolerance that achieves it."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

ERROR = 1e-6  # Relative, in the norm of the result.
_TOLERANCES = 10 ** -np.arange(3, 12.1, 0.5)
_TIGHTEST = 1e-13


class Problem(NamedTuple):
    """With one row of `rates`, the result is the gradient of a misfit. With many, it is each row's last state."""

    summary: str
    slope: Callable
    start: np.ndarray
    times: np.ndarray
    rates: np.ndarray
    scale: np.ndarray  # Of each component: `atol` is this times `rtol`.
    contenders: list


def predators(y, p):
    return [p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]]


def robertson(y, p):
    a, b, c = 0.04 * p[0] * y[0], 1e4 * p[1] * y[1] * y[2], 3e7 * p[2] * y[1] ** 2
    return [b - a, a - b - c, c]


_RATES = np.array([1.5, 1, 3, 1])
_CVODES = [f"casadi:{method} {mode}" for method in ("adams", "bdf") for mode in ("forward", "reverse")]
PROBLEMS = {
    "fit": Problem(
        "the gradient of a fit of predators and prey at 50 times",
        predators,
        np.ones(2),
        np.linspace(0.2, 10, 50),
        _RATES,
        np.ones(2),
        ["staticad:RK45", "staticad:DOP853", "jax:Tsit5 reverse", "jax:Tsit5 forward", "jax:Dopri8 forward", *_CVODES],
    ),
    "stiff_fit": Problem(
        "the gradient of a fit of Robertson's kinetics at 30 times",
        robertson,
        np.array([1.0, 0, 0]),
        np.geomspace(1e-2, 1e5, 30),
        np.ones(3),
        np.array([1e-2, 1e-6, 1e-2]),
        ["staticad:Radau", "jax:Kvaerno5 reverse", "jax:Kvaerno5 forward", *_CVODES[2:]],
    ),
    "mapped": Problem(
        "1,000 mapped solves of predators and prey",
        predators,
        np.ones(2),
        np.array([10.0]),
        _RATES * np.random.default_rng(0).uniform(0.7, 1.3, (1000, 4)),
        np.ones(2),
        ["staticad:RK45", "staticad:DOP853", "jax:Tsit5 forward", "jax:Dopri8 forward"],
    ),
}


def _by_staticad(problem, method):
    from staticad import func
    from staticad.scipy.integrate import solve_ivp

    def solved(p, rtol):
        span, times = (0, problem.times[-1]), problem.times if len(problem.times) > 1 else None
        options = {"rtol": rtol, "atol": rtol * problem.scale}
        return solve_ivp(lambda t, y: problem.slope(y, p), span, problem.start, method, times, **options).y

    if problem.rates.ndim == 1:
        compiled = func.jit(func.grad(lambda p, rtol: ((solved(p, rtol) - 0.5) ** 2).sum()))
    else:
        compiled = func.jit(lambda rates, rtol: func.vmap(lambda p: solved(p, rtol)[:, -1])(rates))
    return lambda rtol: lambda: compiled(problem.rates, rtol)


def _by_diffrax(problem, method, mode):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)

    def solved(p, rtol):
        return diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: jax.numpy.stack(problem.slope(y, p))),
            getattr(diffrax, method)(),
            0.0,
            problem.times[-1],
            None,
            jax.numpy.asarray(problem.start),
            p,
            saveat=diffrax.SaveAt(ts=problem.times) if len(problem.times) > 1 else diffrax.SaveAt(t1=True),
            stepsize_controller=diffrax.PIDController(rtol, rtol * problem.scale),
            adjoint=diffrax.ForwardMode() if mode == "forward" else diffrax.RecursiveCheckpointAdjoint(),
            throw=False,
        ).ys

    if problem.rates.ndim == 1:
        derivative = jax.jacfwd if mode == "forward" else jax.grad
        compiled = jax.jit(derivative(lambda p, rtol: ((solved(p, rtol) - 0.5) ** 2).sum()))
    else:
        compiled = jax.jit(jax.vmap(lambda p, rtol: solved(p, rtol)[-1], (0, None)))
    return lambda rtol: lambda: np.asarray(compiled(problem.rates, rtol))


def _by_cvodes(problem, method, mode):
    import casadi

    y, rates, p = (
        casadi.SX.sym("y", len(problem.start)),
        *(cls.sym("p", len(problem.rates)) for cls in (casadi.SX, casadi.MX)),
    )
    # CVODES has one absolute tolerance, so it gets the scaled state.
    system = {"x": y, "p": rates, "ode": casadi.vertcat(*problem.slope(y * problem.scale, rates)) / problem.scale}

    def at(rtol):
        options = {"reltol": rtol, "abstol": rtol, "linear_multistep_method": method, "max_num_steps": 10**5}
        options |= {"steps_per_checkpoint": 1000, "disable_internal_warnings": True}
        solve = casadi.integrator("solve", "cvodes", system, 0, problem.times, options)
        states = casadi.diag(problem.scale) @ solve(x0=problem.start / problem.scale, p=p)["xf"]
        misfit = casadi.sumsqr(states - 0.5)
        slopes = casadi.gradient(misfit, p) if mode == "reverse" else casadi.jtimes(misfit, p, casadi.DM.eye(p.numel()))
        compiled = casadi.Function("gradient", [p], [slopes])
        return lambda: compiled(problem.rates).full().ravel()

    return at


_MAKERS = {"staticad": _by_staticad, "jax": _by_diffrax, "casadi": _by_cvodes}


def _calls(problem, contender):
    library, _, spelling = contender.partition(":")
    return _MAKERS[library](problem, *spelling.split())


def reference(name):
    """staticad's, at the tightest tolerance. A peer that does not converge to it is reported."""
    return _calls(PROBLEMS[name], PROBLEMS[name].contenders[0])(_TIGHTEST)()


def measure(name, contender, want, seconds):
    """The median time of a call and its tolerance; or None if no tolerance will do."""
    at = _calls(PROBLEMS[name], contender)
    for rtol in _TOLERANCES:
        call = at(rtol)
        try:
            if not np.linalg.norm(call() - want) <= ERROR * np.linalg.norm(want):
                continue
        except RuntimeError:  # CVODES gives up at some loose tolerances.
            continue
        times, deadline = [], time.perf_counter() + seconds
        while len(times) < 5 or time.perf_counter() < deadline:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return statistics.median(times), rtol
    return None
