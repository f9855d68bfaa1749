"""Loops that fill tables: their derivatives, and that no step works on a whole table."""

import numpy as np
import pytest
from helpers import assert_close, assert_matches_differences, build, random

import staticad as sd
from staticad import func, prims
from staticad.ir import INPUT, Graph, result, sizes
from staticad.static.nn import cond, while_loop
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


def with_constant_indices(x, n):
    def step(t, i):
        t[0, 1] = t[-1, 0] * x[0]
        t[i] = sd.sin(t[i - 1] * t[0])
        t[-1] += t[i] * t[1, 2] / n
        return t

    return sd.sum(steps(step, np.ones((n, 1)) * x, 1, n - 1)[-2:])


def written_in_branches(x, n):
    data = sd.sin(np.arange(n) / n * x[0])

    def step(t, i):
        def grown():
            new = t.copy()
            new[i] += sd.sqrt(i % 3 - 0.5) * sd.tanh(t[i - 1] * data[i])
            return new

        def shared():
            new = t.copy()
            new[np.array([0, 1]) + i] = t[i - 1] * x[1:]
            return new

        return cond(i % 3 > 0, grown, lambda: cond(i + 1 < n, shared, lambda: t))

    return sd.sum(steps(step, np.ones(n) * x[1], 1, n) ** 2)


def with_memory(x, n):
    """Every step reads the whole table."""

    def body(i, t):
        t[i] = sd.tanh(sd.sum(sd.sin(t * x[0])) / n + x[1])
        t[i // 2] *= 0.9
        return i + 1, t

    return sd.sum(while_loop(lambda i, _: i < n - 9 * x[2], body, [0, np.ones(n) * x[2]])[1] ** 2)


PROGRAMS = [
    filled_rows,
    parts_of_rows,
    soft_alignment,
    ring_buffer,
    histogram,
    with_constant_indices,
    written_in_branches,
]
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


@pytest.mark.sampled("program")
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


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_table_that_is_read_whole_is_restored_from_what_was_overwritten(transform):
    graph = lowered(TRANSFORMS[transform](lambda x: with_memory(x, 600)))
    stacks = [type for node in graph.all_nodes() if node.op is loop for type in node.types[node.attrs["carries"] :]]
    assert all(sizes.estimate(*type.shape[1:]) < 600 for type in stacks)


@pytest.mark.parametrize("program", [*PROGRAMS, with_memory])
def test_derivatives_through_tables_match_differences(program):
    def f(x):
        return program(x, 301 if program is written_in_branches else 36)

    compiled = func.jit(lambda x: (f(x), func.grad(f)(x), func.jacrev(func.grad(f))(x)))
    _, gradient, hessian = compiled(X)
    assert_matches_differences(gradient[None], lambda x: compiled(x)[0], X)
    assert_matches_differences(hessian, lambda x: compiled(x)[1], X)
    if program in (ring_buffer, with_memory):  # Their rows differ in length.
        assert_close(func.vmap(func.grad(f))(np.stack([X, X / 2])), [gradient, compiled(X / 2)[1]])


def test_rows_that_have_finished_keep_their_tables_and_cotangents():
    def f(x, count):
        def body(i, t, total):
            total = total + sd.sin(t[i + 1] * x[0])
            t[np.array([0, 2, 0]) + i] = x * t[i]
            t[np.array([3, 1])] = t[i + 2] * x[1:]
            return i + 1, t, total

        _, t, total = while_loop(lambda i, *_: i < count, body, [0, random(40) * x[0], x[1]])
        return sd.sum(t**2) + total

    def slope_of_slope(x, count):
        return func.grad(lambda x: sd.sum(func.grad(f)(x, count) ** 2))(x)

    xs, counts = random(3, 3), np.array([2, 0, 5])
    for derivative in (func.grad(f), slope_of_slope):
        alone = func.jit(derivative)
        assert_close(func.vmap(derivative)(xs, counts), list(map(alone, xs, counts)))
