"""Carries, updates and branches use the memory of what they change, unless that is still to be read."""

import numpy as np
import pytest
from compiler.schedules import checked_schedule, kinds_in, steps_in
from helpers import random

import staticad as sd
from staticad.compiler.kernels import Branch, Repeat

X, TIMES = random(40, 40), np.linspace(1, 2, 7)


def arrays_in(schedule):
    """How many like `X` its workspace has room for."""
    return schedule.workspace_bytes // X.nbytes


def last_of(step, x, times=TIMES, **options):
    return sd.scan(lambda y, t: (step(y, t), None), x, times, **options)[0]


def written(x, i):
    x = x * 1
    x[i] = 5.0
    return x


@pytest.mark.parametrize(("read", "arrays"), [(lambda y: y, 0), (lambda y: y.T, 2), (lambda y: y[::-1], 2)])
def test_a_carry_is_overwritten_unless_it_is_read_askew_and_then_alternates(read, arrays):
    schedule = checked_schedule(lambda x: [last_of(lambda y, t: (read(y) - sd.max(y)) / t, x)], X)
    [loop] = steps_in(schedule, Repeat)
    assert "copy" not in kinds_in(loop)
    assert arrays_in(schedule) == arrays


@pytest.mark.parametrize("reverse", [False, True])
def test_an_alternating_carry_ends_right_after_any_number_of_steps(reverse):
    def turned(times):
        return [last_of(lambda y, t: y.T[::-1] * t, X, times, reverse=reverse)]

    checked_schedule(turned, TIMES, rows=[0, 1, 2, 7])


@pytest.mark.parametrize(("reverse", "is_returned", "copies"), [(False, False, 0), (True, False, 1), (False, True, 1)])
def test_a_stacked_carry_moves_along_a_stack_that_can_have_one_more_row(reverse, is_returned, copies):
    def stacked(x):
        last, stack = sd.scan(lambda y, t: (y.T * t, y), x, TIMES, reverse=reverse)
        return [last, stack if is_returned else sd.sum(stack, 0)]

    [loop] = steps_in(checked_schedule(stacked, X), Repeat)
    assert kinds_in(loop).count("copy") == copies


def test_carries_that_swap_places_keep_their_values():
    checked_schedule(lambda x: last_of(lambda ys, t: [ys[1], ys[2] * t, ys[0]], [x, x * 2, x.T]), X)


@pytest.mark.parametrize(("is_read_after", "arrays"), [(False, 0), (True, 1)])
def test_an_update_is_in_place_unless_the_old_array_is_read_with_the_new(is_read_after, arrays):
    def updated(x, i):
        new = written(old := sd.sin(x), i)
        return [new, old * new if is_read_after else sd.sum(old * x, 0)]

    assert arrays_in(checked_schedule(updated, X, np.array(3))) == arrays


@pytest.mark.parametrize("row", [0, 3])
@pytest.mark.parametrize("is_read_after", [False, True])
def test_a_branch_that_changes_nothing_copies_nothing_unless_the_old_array_is_read_after(is_read_after, row):
    def branched(x, i):
        old = sd.sin(x)
        new = sd.static.nn.cond(i > 0, lambda: written(old, i), lambda: old)
        return [old * new if is_read_after else new]

    [branch] = steps_in(checked_schedule(branched, X, np.array(row)), Branch)
    assert bool(branch.sides[1]) == is_read_after


@pytest.mark.parametrize("width", [8, 66])
@pytest.mark.parametrize("rows_interact", [False, True])
def test_unrolled_code_reads_a_carry_before_it_overwrites_it(width, rows_interact):
    def step(carries, _):
        y, z = carries
        return sd.concat([y[:2] * 0.5, y[1:-1] * 0.7]), z - sd.mean(z) if rows_interact else z

    checked_schedule(lambda x: last_of(step, (x.T * 1.5, x[:, 0])), random(70, width), rows=[1, 70])


def factor_updated(x, weight):
    old = sd.sin(weight)
    new = old * 1
    new[(x[0, 0] * 5).astype("int64")] = sd.mean(x @ old.T, 0)
    return [new, x @ new.T]


def factor_carried(x, weight):
    def step(old, t):
        new = old / t - sd.mean(x @ old.T) * 1e-2
        return new, sd.sum(x @ new.T, 0)

    return sd.scan(step, weight, TIMES)


def factor_summed(x, weight):
    def step(old, t):
        new = (sd.cos(x * sd.mean(x @ old.T) * 1e-2) * 1e-3).T @ x
        return new, sd.sum(x @ new.T, 0)

    return sd.scan(step, weight, TIMES)


factors = pytest.mark.parametrize("function", [factor_updated, factor_carried, factor_summed])


@factors
@pytest.mark.parametrize(("rows", "width"), [(30, 20), (600, 128)])
def test_a_factor_is_packed_again_once_it_is_overwritten(function, rows, width):
    checked_schedule(function, random(rows, width), random(width, width))


@factors
@pytest.mark.sampled("gpu")
def test_a_gpu_copies_a_factor_again_once_it_is_overwritten(function, gpu):
    checked_schedule(function, random(300, 100), random(100, 100), executor=gpu)
