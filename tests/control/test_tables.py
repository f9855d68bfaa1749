"""Loops that fill tables: their derivatives, and that no step works on a whole table."""

import numpy as np
import pytest
from helpers import assert_close, assert_matches_differences, build, random

import staticad as sd
from staticad import func, prims
from staticad.ir import INPUT, Graph, result, sizes
from staticad.static.nn import while_loop
from staticad.transforms.control import loop
from staticad.transforms.lower import lower

X = random(3)


def steps(step, table, start, stop):
    return sd.scan(lambda t, i: (step(t, i), None), table, np.arange(start, stop))[0]


def filled_rows(x, n):
    def step(t, i):
        t[i] = sd.sin(t[i - 1]) * t[i - 2] / 4 + x
        return t

    return sd.sum(steps(step, np.ones((n, 1)) * x, 2, n)[-1])


def parts_of_rows(x, n):
    def step(t, i):
        t[i, 1:] = sd.tanh(t[i - 1, :-1] * t[i, 0])
        t[i] += t[i - 1] * x
        return t

    return sd.sum(steps(step, np.ones((n, 1)) * x, 1, n)[-1] ** 2)


def soft_alignment(x, n):
    def row(t, i):
        def cell(t, j):
            t[i, j] = sd.log(sd.exp(t[i - 1, j] * x[0]) + sd.exp(t[i, j - 1] * x[1]) + sd.exp(-t[i - 1, j - 1]))
            return t

        return steps(cell, t, 1, 6)

    return steps(row, np.ones((n, 6)) * x[2], 1, n)[-1, -1]


def ring_buffer(x, n):
    def body(i, ring):
        ring[i % n] = x[0] * ring[(i - 1) % n] + sd.cos(ring[(i + 1) % n] * x[1])
        return i + 1, ring

    return sd.sum(while_loop(lambda i, _: i < n + 9 * x[2], body, [0, np.ones(n) * x[2]])[1] ** 2)


def histogram(x, n):
    samples = sd.sin(np.arange(n) / n * x[0])

    def step(counts, i):
        bins = (i * np.array([1, 3, 1])) % n
        counts[bins] += samples[i] * x * counts[n - 1 - i]
        return counts

    return sd.sum(steps(step, np.ones(n) * x[1] / 4, 0, n) ** 2)


PROGRAMS = [filled_rows, parts_of_rows, soft_alignment, ring_buffer, histogram]
TRANSFORMS = {
    "grad": func.grad,
    "jacfwd": func.jacfwd,
    "reverse twice": lambda f: func.grad(lambda x: sd.sum(func.grad(f)(x) ** 2)),
    "hessian": func.hessian,
    "vmap of grad": lambda f: lambda x: func.vmap(func.grad(f))(sd.stack([x, x / 2])),
    "grad of vmap": lambda f: func.grad(lambda x: sd.sum(func.vmap(f)(sd.stack([x, x / 2])))),
}


def lowered(function):
    return Graph.of(lower([build(function, X)[1]._node], optimize=True))


def size(node):
    return sizes.estimate(*node.shape)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_no_step_works_on_a_whole_table_and_none_is_stacked(program, transform):
    n = 600
    graph = lowered(TRANSFORMS[transform](lambda x: program(x, n)))
    loops = [node for node in graph.all_nodes() if node.op is loop]
    assert loops
    for node in loops:
        [body] = node.attrs["bodies"]
        assert all(size(y) < n for y in body.outputs[node.attrs["carries"] :])
        for x in body.nodes:
            if x.op is prims.scatter_add and size(x) >= n:
                assert [reader.op for reader in body.nodes if x in reader.inputs] == [prims.add]
            elif x.op is prims.add and size(x) >= n:
                assert sum(term.op is prims.scatter_add for term in x.inputs) == 1
            elif x.op not in (INPUT, loop, result, prims.overwrite, prims.reshape, prims.broadcast):
                assert size(x) < n, x


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_through_tables_match_differences(program):
    def f(x):
        return program(x, 36)

    def everything(x):
        batch = sd.stack([x, x / 2])
        return f(x), func.grad(f)(x), func.jacrev(func.grad(f))(x), func.vmap(func.grad(f))(batch)

    compiled = func.jit(everything)
    _, gradient, hessian, batched = compiled(X)
    assert_matches_differences(gradient[None], lambda x: compiled(x)[0], X)
    assert_matches_differences(hessian, lambda x: compiled(x)[1], X)
    assert_close(batched, [gradient, compiled(X / 2)[1]])
