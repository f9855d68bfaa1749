"""Timing the contenders of a workload, and checking that they agree."""

import statistics
import sys
import textwrap
import time
from typing import NamedTuple

import numpy as np

from tools.bench import libraries
from tools.bench.isolation import Failure, apart
from tools.bench.workloads import WORKLOADS

_LEAST_BATCHES, _BATCH_SECONDS = 5, 5e-4


class Timing(NamedTuple):
    first: float  # Seconds to build, compile and call once.
    call: float  # The median of the later calls.


def measure(name, contender, scale, seconds):
    """A Timing, and the results. Short calls are timed in batches, so that reading the clock does not count."""
    workload = WORKLOADS[name]
    lib, inputs = libraries.load(contender, workload.dtype), workload.scaled_inputs(scale)
    start = time.perf_counter()
    task = workload.prepare(lib, *inputs)
    result = task.call()
    first = time.perf_counter() - start
    arrays, call = task.arrays(result), task.call
    times, count, deadline = [], 1, time.perf_counter() + seconds
    while len(times) < _LEAST_BATCHES or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(count):
            call()
        times.append((time.perf_counter() - start) / count)
        count = max(1, int(_BATCH_SECONDS / times[-1]))
    return Timing(first, statistics.median(times)), arrays


def agree(got, want):
    """An array that is far smaller than the others may be all cancellation, so it is judged on their scale."""
    if [a.size for a in got] != [b.size for b in want]:
        return False
    tolerance = 1e-3 if any(b.dtype == "float32" for b in want) else 1e-9
    floor = 1e-3 * max(map(np.linalg.norm, want))
    return all(
        np.linalg.norm(a.ravel() - b.ravel()) <= tolerance * max(np.linalg.norm(b), floor)
        for a, b in zip(got, want, strict=True)
    )


def duration(seconds):
    """To three digits."""
    unit, factor = ("us", 1e6) if seconds < 0.9995e-3 else ("ms", 1e3) if seconds < 0.9995 else ("s", 1)
    return f"{float(f'{seconds * factor:.3g}'):g} {unit}"


class Referee:
    """Runs contenders, reports each on standard error, and keeps what went wrong and what was left out."""

    def __init__(self, peers, rounds, seconds, timeout):
        self.peers, self.rounds, self.seconds, self.timeout = peers, rounds, seconds, timeout
        self.faults, self.absent = [], set()

    def peers_of(self, name):
        """Those that were asked for and can run here."""
        wanted = [peer for peer in WORKLOADS[name].peers if libraries.library_of(peer) in self.peers]
        self.absent.update(filter(None, map(libraries.lacking, wanted)))
        return [peer for peer in wanted if not libraries.lacking(peer)]

    def fault(self, subject, reason, log=""):
        print(f"{subject}: {reason}\n{textwrap.indent(log, '    ')}".rstrip(), file=sys.stderr, flush=True)
        self.faults.append(f"{subject}: {reason.splitlines()[0]}")

    def race(self, name, contenders, scale=1):
        """Each contender's best Timing of all rounds. One that ever fails, or disagrees with the first, is left out."""
        timings, reference = {contender: [] for contender in contenders}, None
        for _ in range(self.rounds):
            for contender in list(timings):
                subject = f"`{name}` by {libraries.title(contender)}"
                try:
                    timing, arrays = apart(measure, name, contender, scale, self.seconds, timeout=self.timeout)
                except Failure as failure:
                    self.fault(subject, str(failure), failure.log)
                    del timings[contender]
                    continue
                reference = reference or (contender, arrays)
                if not agree(arrays, reference[1]):
                    self.fault(subject, f"its result is not finite, or not that of {libraries.title(reference[0])}")
                    del timings[contender]
                    continue
                timings[contender].append(timing)
                figures = f"first {duration(timing.first):>8}   call {duration(timing.call):>8}"
                print(f"{name:20}{libraries.title(contender):20}{figures}", file=sys.stderr, flush=True)
        return {contender: Timing(*map(min, zip(*found, strict=True))) for contender, found in timings.items()}
