"""How costs grow with the size of a problem: `python -m tools.bench.growth [CASE ...] [--times N]`.

Each figure comes from a fresh process without a cache on disk. Times are CPU time, at two sizes a factor of ten apart,
so a ratio near 10 is linear growth.
"""

import argparse
import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import staticad as sd
from tools.bench.scaling import resident_bytes

_TIME_LIMIT = 300
_CHECKPOINT_BYTES = 400_000_000


def seconds(action, repeats=1):
    """The least of `repeats`."""
    return min(timeit.repeat(action, "gc.enable()", time.process_time, repeats, number=1, globals={"gc": gc}))


def parameters(count):
    with sd.program_guard(sd.Program(), sd.Program()):
        return seconds(lambda: [sd.create_parameter([3], "float64") for _ in range(count)])


def concat(count):
    def first_result():
        with sd.program_guard(program := sd.Program()):
            joined = sd.concat([sd.data(f"x{i}", [None], "float64") for i in range(count)])
        return sd.Executor().run(program, {f"x{i}": np.ones(i % 5) for i in range(count)}, [joined])

    return seconds(first_result)


def fetching(count, by_name):
    """A run that has been made once."""
    with sd.program_guard(program := sd.Program()):
        x = sd.data("x", [None], "float64")
        outputs = [sd.sin(x + i) for i in range(count)]
    run = partial(sd.Executor().run, program, {"x": np.ones(4)}, [y.name for y in outputs] if by_name else outputs)
    run()
    return run


def fetches(count, by_name=False):
    return seconds(partial(fetching, count, by_name))


def each_run(count, by_name=False):
    return seconds(fetching(count, by_name), repeats=50)


def nested_scans(depth):
    def nested(x, w, depth):
        if not depth:
            return sd.sin(x * w)
        return sd.scan(lambda carry, _: (nested(carry, w, depth - 1), None), x, length=2)[0]

    return seconds(lambda: sd.func.grad(lambda w, x: sd.sum(nested(x, w, depth)))(np.ones(3), np.ones(3)))


def einsum(length):
    """From left to right, the first product would be `length` x `length`."""
    product = sd.func.jit(lambda a, b, c: sd.einsum("ij,jk,kl->il", a, b, c))
    run = partial(product, np.ones((length, 8)), np.ones((8, length)), np.ones((length, 8)))
    run()
    return seconds(run, repeats=50)


def minimize_scipy(points):
    with sd.program_guard(sd.Program(), sd.Program()):
        x = sd.data("x", [None, 1], "float64")
        network = sd.nn.Sequential(sd.nn.Linear(1, 128), sd.nn.Tanh(), sd.nn.Linear(128, 128), sd.nn.Linear(128, 1))
        loss = sd.mean((network(sd.cast(x, "float32")) - sd.sin(9 * x)) ** 2)
        fit = partial(sd.optimizer.minimize_scipy, loss, sd.Executor(), {"x": np.linspace(-1, 1, points)[:, None]})
        fit(options={"maxiter": 1})
        return seconds(lambda: fit(options={"maxiter": 20}))


def checkpoint_peak(path):
    before = resident_bytes()
    sd.load(path)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / os.path.getsize(path)


def save_checkpoint(path):
    sd.save({f"w{i}": np.full(_CHECKPOINT_BYTES // 32, i + 0.5) for i in range(4)}, path)
    return 0


def dropped_functions(count):
    gc.collect()
    before = resident_bytes()
    for i in range(count):
        table = np.full(500_000, i + 0.5)
        sd.func.jit(lambda x, table=table: sd.sum(x * table))(np.ones(1))
    gc.collect()
    return (resident_bytes() - before) / 1e6


TIMED = {
    "parameters": (parameters, 1000),
    "concat": (concat, 100),
    "fetches": (fetches, 300),
    "fetches_by_name": (partial(fetches, by_name=True), 300),
    "each_run": (each_run, 300),
    "each_run_by_name": (partial(each_run, by_name=True), 300),
    "nested_scans": (nested_scans, 1),
    "einsum": (einsum, 500),
    "minimize_scipy": (minimize_scipy, 3000),
}
OF_MEMORY = ["checkpoint", "dropped_functions"]


def measure(name, argument):
    sd.func.jit(sd.sin)(np.ones(100_000))  # Loading the compiler would flatter the ratios.
    if name in TIMED:
        return TIMED[name][0](int(argument))
    if name == "dropped_functions":
        return dropped_functions(int(argument))
    return {"save": save_checkpoint, "load": checkpoint_peak}[name](argument)


def apart(name, argument):
    """Infinite if it runs out of time."""
    command = [sys.executable, "-m", "tools.bench.growth", "--child", name, str(argument)]
    try:
        return float(subprocess.check_output(command, env=os.environ | {"STATICAD_CACHE_DIR": ""}, timeout=_TIME_LIMIT))
    except subprocess.TimeoutExpired:
        return float("inf")


def report(name, times):
    if name == "checkpoint":
        with tempfile.TemporaryDirectory() as folder:
            apart("save", path := Path(folder, "weights.npz"))
            return f"loading peaks at {apart('load', path):.2f} times its size"
    if name == "dropped_functions":
        return ", ".join(f"{apart(name, count):,.0f} MB held after {count:,}" for count in (100 * times, 1000 * times))
    size = TIMED[name][1] * times
    small, large = apart(name, size), apart(name, 10 * size)
    return f"{size:6,}: {small * 1e3:9,.2f} ms {10 * size:8,}: {large * 1e3:10,.2f} ms   ratio {large / small:5.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join([*TIMED, *OF_MEMORY]))
    parser.add_argument("--times", type=int, default=1, help="multiply the sizes by this")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(measure(*options.child))
        return
    for name in options.cases or [*TIMED, *OF_MEMORY]:
        if name not in TIMED and name not in OF_MEMORY:
            parser.error(f"unknown case {name!r}")
        print(f"{name:18}{report(name, options.times)}", flush=True)


if __name__ == "__main__":
    main()
