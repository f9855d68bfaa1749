"""Time staticad beside whichever of JAX, PyTorch, CasADi and Paddle are installed, and check that they agree.

Each contender runs in a process of its own, from NumPy arrays to NumPy arrays. `first` is the time to
build, compile and call once; `call` is the median of the later calls. `staticad` is the static spelling,
and `func` that with function transforms. `steps` is `duffing` at two lengths, and `checkpoint` its memory.
"""

import argparse
import concurrent.futures
import importlib
import importlib.util
import multiprocessing
import os
import resource
import statistics
import sys
import time

import numpy as np

from tools.bench import scaling
from tools.bench.problems import PROBLEMS, network_inputs, normal

# Each library's spellings: the module that holds its contender, and that contender's argument.
LIBRARIES = {
    "staticad": {"staticad": ("with_static_graph", None)},
    "staticad.func": {"func forward": ("with_func", True), "func reverse": ("with_func", False)},
    "jax": {"jax forward": ("with_jax", True), "jax reverse": ("with_jax", False)},
    "torch": {"torch eager": ("with_torch", False), "torch compiled": ("with_torch", True)},
    "casadi": {"casadi": ("with_casadi", None)},
    "paddle": {"paddle": ("with_static_graph", None)},
}


def contender(library, spelling):
    module, argument = LIBRARIES[library][spelling]
    arguments = (
        [importlib.import_module(library)] if module == "with_static_graph" else [argument] * (argument is not None)
    )
    return importlib.import_module(f"tools.bench.{module}").Contender(*arguments)


def measure(name, library, spelling, seconds, options):
    problem = PROBLEMS[name]
    prepare = getattr(contender(library, spelling), problem.kind, None)
    if prepare is None:
        return None
    arrays = problem.inputs(np.random.default_rng(0))
    start = time.perf_counter()
    run = prepare(problem.function, arrays, **options)
    results = [np.array(result) for result in run(*arrays)]
    marks = [time.perf_counter()]
    while len(marks) < 6 or marks[-1] < marks[0] + seconds:
        run(*arrays)
        marks.append(time.perf_counter())
    return marks[0] - start, statistics.median(np.diff(marks)), results


def added_memory(action):
    """How far `action` raises the peak memory of this process, and its result."""
    before = scaling.resident_bytes()
    result = action()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before, result


def measure_memory(points):
    """What one PDE gradient adds to a process that holds its inputs, compilation included."""
    arrays = network_inputs(points, [2, 64, 64, 64, 64, 1])(np.random.default_rng(0))
    staticad = contender("staticad", "staticad")
    return added_memory(lambda: staticad.pde_gradient(PROBLEMS["helmholtz"].function, arrays)(*arrays))[0]


def measure_scan_memory(steps, checkpointed):
    """The same for the gradient of a scan whose carry takes 1 kB, and that gradient."""
    arrays, staticad = normal((2, 64), (2, 64))(np.random.default_rng(0)), contender("staticad.func", "func reverse")
    run = staticad.ode_gradient(PROBLEMS["duffing"].function, arrays, steps=steps, checkpointed=checkpointed)
    return added_memory(lambda: run(*arrays))


def compare_scan_memory(steps):
    (plain, want), (saving, got) = (apart(measure_scan_memory, steps, checkpointed) for checkpointed in (False, True))
    same = agree(got, want)
    figures = f"{plain / 1e6:.0f} MB plain, {saving / 1e6:.0f} MB checkpointed"
    print(f"checkpoint  {steps:>9,} steps: {figures}{'' if same else '   DISAGREES'}", flush=True)
    return same


def silence():
    """Peers log as they compile. Their errors still arrive, as exceptions."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def apart(function, *arguments):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), silence) as process:
        return process.submit(function, *arguments).result()


def agree(got, want):
    tolerance = 1e-3 if want[0].dtype == "float32" else 1e-9
    return all(
        a.shape == b.shape and np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b)
        for a, b in zip(got, want, strict=True)
    )


def compare(name, peers, seconds, **options):
    """Print a line for each contender, and return whether all that gave a result agree with staticad."""
    first, ours, reference = apart(measure, name, "staticad", "staticad", seconds, options)
    print(f"{name:11} {'staticad':15} first {first:6.2f} s   call {ours * 1e6:9.1f} us", flush=True)
    agreed = True
    for library, spelling in [(peer, own) for peer in ["staticad.func", *peers] for own in LIBRARIES[peer]]:
        try:
            outcome = apart(measure, name, library, spelling, seconds, options)
        except Exception as error:  # A peer that cannot do a problem is a finding, not a fault of the benchmark.
            agreed &= library in peers
            print(f"{'':11} {spelling:15} fails: {type(error).__name__}: {' '.join(str(error).split())[:70]}")
            continue
        if outcome is not None:
            first, call, results = outcome
            same = agree(results, reference)
            agreed &= same
            verdict = f"{call / ours:5.1f} x" if same else "DISAGREES"
            print(f"{'':11} {spelling:15} first {first:6.2f} s   call {call * 1e6:9.1f} us   {verdict}", flush=True)
    return agreed


def main():
    known = [library for library in LIBRARIES if not library.startswith("staticad")]
    parts = [*PROBLEMS, "steps", "memory", "checkpoint", "chain", "leaks"]
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    parser.add_argument("--peers", nargs="*", default=known, choices=known)
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time each contender")
    options = parser.parse_args()
    os.environ["STATICAD_CACHE_DIR"] = ""  # So that every first call compiles.
    peers = [library for library in options.peers if importlib.util.find_spec(library)]
    if absent := [library for library in options.peers if library not in peers]:
        print(f"not installed, so left out: {', '.join(absent)}")
    agreed = [compare(name, peers, options.seconds) for name in options.only if name in PROBLEMS]
    if "steps" in options.only:
        for steps in (100, 1_000_000):
            print(f"steps       {steps:,}")
            agreed.append(compare("duffing", [peer for peer in peers if peer == "jax"], options.seconds, steps=steps))
    if "memory" in options.only and sys.platform == "linux":
        for points in (10_000, 1_000_000):
            print(f"memory      {points:>9,} points: {apart(measure_memory, points) / 1e6:.0f} MB beyond the inputs")
    if "checkpoint" in options.only and sys.platform == "linux":
        agreed += map(compare_scan_memory, (10_000, 100_000, 1_000_000))
    if "chain" in options.only:
        for steps in (1000, 10_000):
            print(
                f"chain       {steps:>9,} steps: {apart(scaling.seconds_to_compile, steps):.1f} s to the first gradient"
            )
    if "leaks" in options.only and sys.platform == "linux":
        print(f"leaks       100,000 runs add {apart(scaling.growth_over_runs, 100_000) / 1e6:.1f} MB")
        print(f"leaks       1,000 programs add {apart(scaling.growth_over_programs, 1000) / 1e6:.1f} MB")
    return int(not all(agreed))
