"""The figures beside the races. Each part takes the referee and a factor on its sizes, and yields lines."""

import itertools
import math
import subprocess
import sys

from tools.bench import exported, scaling, small_matrices, sparse_systems
from tools.bench import odes as ode_races
from tools.bench.isolation import ROOT, Failure, apart
from tools.bench.libraries import lacking, library_of, title
from tools.bench.race import agree, duration
from tools.bench.workloads import WORKLOADS


def _counts(scale, *counts):
    return [max(2, round(count * scale)) for count in counts]


def _megabytes(count):
    return f"{count / 1e6:,.1f} MB"


def call(referee, scale):
    """A small `func.jit` call"""
    for contender, timing in referee.race("small_call", ["staticad", *referee.peers_of("small_call")]).items():
        yield f"{duration(timing.call)} by {title(contender)}"


def func(referee, scale):
    """The time by function transforms, over that of the static program"""
    for name in ("camera", "poisson"):
        timings = referee.race(name, ["staticad", "staticad:func"], scale)
        if len(timings) == 2:
            yield f"{timings['staticad:func'].call / timings['staticad'].call:.2f} for `{name}`"


def steps(referee, scale):
    """The first gradient through a scan, and each later one"""
    peers = [peer for peer in referee.peers_of("pendulum") if peer == "jax"]
    for count in _counts(scale, 100, 1_000_000):
        timings = referee.race("pendulum", ["staticad", *peers], count / WORKLOADS["pendulum"].size)
        for contender, timing in timings.items():
            yield f"{duration(timing.first)} and {duration(timing.call)} for {count:,} steps by {title(contender)}"


def memory(referee, scale):
    """What the `poisson` gradient adds to the peak, compilation included"""
    for points in _counts(scale, 10_000, 1_000_000):
        yield f"{_megabytes(apart(scaling.poisson_memory, points, timeout=referee.timeout))} for {points:,} points"


def checkpoint(referee, scale):
    """What the gradient of a scan with a carry of 1 kB adds to the peak"""
    for count in _counts(scale, 10_000, 100_000, 1_000_000):
        plain, want = apart(scaling.scan_memory, count, False, timeout=referee.timeout)
        saving, got = apart(scaling.scan_memory, count, True, timeout=referee.timeout)
        if not agree(got, want):
            referee.fault("`checkpoint`", f"the gradients through {count:,} steps differ")
        yield f"{_megabytes(plain)} plain and {_megabytes(saving)} checkpointed for {count:,} steps"


def chain(referee, scale):
    """Building, differentiating and compiling chained steps"""
    for count in _counts(scale, 1000, 10_000):
        yield f"{duration(apart(scaling.seconds_to_compile, count, timeout=referee.timeout))} for {count:,}"


def leaks(referee, scale):
    """Growth of the process"""
    runs, programs = _counts(scale, 100_000, 1000)
    yield f"{_megabytes(apart(scaling.growth_over_runs, runs, timeout=referee.timeout))} over {runs:,} runs"
    growth = apart(scaling.growth_over_programs, programs, timeout=referee.timeout)
    yield f"{_megabytes(growth)} over {programs:,} programs built and dropped"


def matrices(referee, scale):
    """How many times as fast as NumPy a batch of solves is, and one of Choleskys"""
    [elements] = _counts(scale, 1_000_000)
    for n, speed_ups in apart(small_matrices.speed_ups, elements, timeout=referee.timeout).items():
        if speed_ups is None:
            referee.fault("`matrices`", f"the results at {n} x {n} differ from NumPy's")
        else:
            yield f"{speed_ups[0]:.1f} and {speed_ups[1]:.1f} at {n} x {n}"


def odes(referee, scale):
    """ODE solvers, to a relative error of 1e-6"""
    for name, problem in ode_races.PROBLEMS.items():
        want, best = apart(ode_races.reference, name, timeout=referee.timeout), {}
        for contender in problem.contenders:
            library = library_of(contender)
            if library not in ("staticad", *referee.peers):
                continue
            if missing := lacking(contender) or (library == "jax" and lacking("diffrax")):
                referee.absent.add(missing)
            elif found := apart(ode_races.measure, name, contender, want, referee.seconds, timeout=referee.timeout):
                print(f"{name:20}{contender:28}{duration(found[0])} at rtol={found[1]:.0e}", file=sys.stderr)
                best[library] = min(best.get(library, (math.inf, "")), (found[0], contender))
            else:
                referee.fault(f"`{name}` by {title(contender)}", "no tolerance gives staticad's result")
        yield f"{problem.summary}: {'; '.join(f'{duration(time)} by {title(who)}' for time, who in best.values())}"


def sparse(referee, scale):
    """A sparse product, and the gradient through a sparse solve"""
    entries, unknowns = _counts(scale, 2_000_000, 100_000)
    product = apart(sparse_systems.product_times, entries, timeout=referee.timeout)
    solve = apart(sparse_systems.solve_times, unknowns, timeout=referee.timeout)
    if product is None or solve is None:
        referee.fault("`sparse`", "the results differ from SciPy's")
        return
    yield f"{duration(product[0])} for the product with {entries:,} entries; {duration(product[1])} by SciPy"
    first, later, theirs = map(duration, solve)
    yield f"{later} for the gradient with {unknowns:,} unknowns, and {first} at first; {theirs} for SciPy's solve alone"


def export(referee, scale):
    """The arm's Jacobian as exported C, and the time to compile that"""
    if "casadi" not in referee.peers or lacking("casadi"):
        yield "needs CasADi"
        return
    for dynamics, optimization in itertools.product(exported.DYNAMICS, ("-O1", "-O2")):
        figures = apart(exported.times, dynamics, optimization, timeout=referee.timeout)
        if figures is None:
            referee.fault("`export`", "the results differ from CasADi's")
            return
        ours, theirs = (f"{duration(call)} ({duration(compiling)})" for call, compiling in figures)
        yield f"{dynamics} dynamics at {optimization}: {ours} by staticad; {theirs} by CasADi"


def _python(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Failure(f"ended with status {done.returncode}", done.stdout + done.stderr)
    return done.stdout


def startup(referee, scale):
    """`import staticad`, NumPy included"""
    script = "import time; start = time.perf_counter(); import staticad; print(time.perf_counter() - start)"
    yield duration(min(float(_python("-c", script)) for _ in range(5)))


def growth(referee, scale):
    """CPU time and memory at two sizes"""
    for line in _python("-m", "tools.bench.growth").splitlines():
        yield " ".join(line.split())


PARTS = {
    part.__name__: part
    for part in (call, func, steps, memory, checkpoint, chain, leaks, matrices, odes, sparse, export, startup, growth)
}
ONLY_ON_LINUX = {"memory", "checkpoint", "leaks", "growth"}  # They read /proc.


def rows(names, referee, scale):
    for name in names:
        label = f"`{name}`: {PARTS[name].__doc__}"
        if name in ONLY_ON_LINUX and sys.platform != "linux":
            yield [label, "measured only on Linux"]
            continue
        try:
            for line in PARTS[name](referee, scale):
                print(f"{name:20}{line}", file=sys.stderr, flush=True)
                yield [label, line]
                label = ""
        except Failure as failure:
            referee.fault(f"`{name}`", str(failure), failure.log)
            yield [label, "failed"]
