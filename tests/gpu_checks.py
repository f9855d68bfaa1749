"""Holding a GPU's results to those of the NumPy engine."""

from helpers import assert_close, build, feed, random

import staticad as sd

RUNS = 3  # Launched, recorded, and replayed.


def assert_all_agree(executor, jobs, terms=None):
    """Each job is a name, a program, its outputs, and feeds. All are compiled first, which is quicker on the host.

    `terms` has for each job the size of what cancels in its results.
    """
    for _, program, outputs, feeds in jobs:
        executor.compile(program, list(feeds[0]), outputs)
    for (name, program, outputs, feeds), scale in zip(jobs, terms or [0] * len(jobs), strict=True):
        for given in feeds:
            want = sd.Executor(engine="numpy").run(program, given, outputs)
            for _ in range(RUNS):
                try:
                    for got, expected in zip(executor.run(program, given, outputs), want, strict=True):
                        assert got.dtype == expected.dtype
                        assert_close(got, expected, scale=scale)
                except Exception as error:
                    error.add_note(f"in {name}, fed {[x.shape for x in given.values()]}")
                    raise


def job(name, function, *arrays, rows=None):
    """With `rows`, the first axis is open, and is fed at each of those lengths."""
    program, outputs = build(function, *arrays, any_batch=rows is not None)
    feeds = [feed(*arrays)] if rows is None else [feed(*(x[:n] for x in arrays)) for n in rows]
    return name, program, outputs, feeds


def assert_agrees(executor, function, *arrays, rows=None):
    assert_all_agree(executor, [job("the program", function, *arrays, rows=rows)])


def signed(*shape, seed=0, dtype="float64"):
    return random(*shape, seed=seed, low=-1, high=1).astype(dtype)
