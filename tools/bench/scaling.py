"""How compilation grows with a program, and whether memory stays flat over many runs and many programs."""

import gc
import resource
import time

import numpy as np

import staticad as sd


def resident_bytes():
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * resource.getpagesize()


def chain_gradient(steps, factor=1.0001):
    program = sd.Program()
    with sd.program_guard(program):
        y = x = sd.data("x", [None], "float64")
        for _ in range(steps):
            y = sd.sin(y) * factor
        return sd.Executor().compile(program, [x], [sd.autograd.grad(y, x)])


def seconds_to_compile(steps):
    start = time.perf_counter()
    chain_gradient(steps)(np.ones(4))
    return time.perf_counter() - start


def growth(action, count):
    """The bytes that `count` calls add, after a tenth as many have filled the caches."""
    marks = []
    for numbers in (range(count // 10), range(count // 10, count // 10 + count)):
        for number in numbers:
            action(number)
        gc.collect()
        marks.append(resident_bytes())
    return marks[1] - marks[0]


def growth_over_runs(count):
    gradient = chain_gradient(3)
    return growth(lambda number: gradient(np.ones(number % 1000)), count)


def growth_over_programs(count):
    return growth(lambda number: chain_gradient(3, 1 + number / 1e6)(np.ones(4)), count)
