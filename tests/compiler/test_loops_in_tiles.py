"""A loop over independent rows runs tile by tile, and a loop over a few numbers is a function of its own."""

import numpy as np
import pytest
from compiler.schedules import checked_schedule, steps_in
from engines.test_native import schedule_of
from helpers import build, random, run

import staticad as sd
from staticad.compiler import tilings
from staticad.compiler.kernels import Region, Repeat
from staticad.engines.native.scalar_loops import is_scalar_loop

X, TIMES = random(700, 3), np.linspace(1, 2, 6)


def loops_in_tiles(schedule):
    return sum(len(steps_in(region, Repeat)) for region in steps_in(schedule, Region))


@pytest.mark.parametrize(
    ("tally", "start", "is_tiled"),
    [
        pytest.param(lambda total, y, t: total / t + sd.sum(y), 0, True, id="a sum"),
        pytest.param(lambda total, y, t: total + sd.mean(y), 0, True, id="a mean"),
        pytest.param(lambda total, y, t: total + t, 1, True, id="a time"),
        pytest.param(lambda total, y, t: total + sd.sum(y), 1, False, id="a sum from one"),
        pytest.param(lambda total, y, t: total + sd.sum(y) + t, 0, False, id="a sum with a shared term"),
        pytest.param(lambda total, y, t: total + sd.sum(y) ** 2, 0, False, id="a square"),
        pytest.param(lambda total, y, t: total + sd.any(y > 0.9), 0, False, id="a search"),
    ],
)
def test_tiles_may_each_have_a_part_only_of_what_adds_up(tally, start, is_tiled):
    def looped(x):
        def step(carries, t):
            y, total = carries
            return (sd.sin(y * t), tally(total, y, t)), None

        return sd.scan(step, (x, sd.full([], start, "float64")), TIMES)[0]

    assert loops_in_tiles(checked_schedule(looped, X, rows=[0, 1, 700])) == is_tiled


@pytest.mark.parametrize(("axis", "is_tiled"), [(1, True), (0, False)])
@pytest.mark.parametrize("mix", [lambda y, axis: sd.sum(y, axis, keepdim=True), lambda y, axis: sd.flip(y, axis)])
def test_rows_that_interact_keep_their_loop_outside(mix, axis, is_tiled):
    def looped(x):
        return [sd.scan(lambda y, t: (sd.sin(y + mix(y, axis) * t * 1e-3), None), x, TIMES)[0]]

    assert loops_in_tiles(checked_schedule(looped, X, rows=[700])) == is_tiled


def test_the_gradient_by_shared_weights_is_summed_over_tiles():
    def gradients(x):
        weight = sd.to_tensor(random(3, 3))
        y = sd.scan(lambda y, t: (sd.tanh(y @ weight / t), None), x, TIMES)[0]
        return sd.autograd.grad(sd.sum(y * y), [x, weight])

    assert loops_in_tiles(checked_schedule(gradients, X, rows=[700, 0, 1])) == 2


def test_a_check_in_the_last_row_of_the_last_step_is_reported():
    def looped(x, index):
        return sd.scan(lambda y, t: (y + sd.take_along_axis(y, index + t, 1), None), x, np.arange(6) // 5)[0]

    x, index = random(5001, 3), np.zeros((5001, 1), "int64")
    assert loops_in_tiles(checked_schedule(lambda *given: [looped(*given)], x, index)) == 1
    index[-1] = 2
    with pytest.raises(IndexError, match="out of range"):
        run(looped, x, index, engine="native")


def test_a_body_is_not_searched_once_for_each_independent_carry(monkeypatch):
    searches, search = [], tilings._tiled_body
    monkeypatch.setattr(tilings, "_tiled_body", lambda *given: searches.append(None) or search(*given))

    def looped(x):
        return sd.scan(lambda ys, t: ([sd.sin(y * t) for y in ys], None), [x + i for i in range(30)], TIMES)[0]

    schedule_of(build(looped, X)[1])
    assert len(searches) < 30


@pytest.mark.parametrize(("steps", "loops"), [(4, 0), (5, 1)])
def test_a_very_short_loop_is_written_out(steps, loops):
    def looped(x):
        return sd.scan(lambda y, t: (sd.sin(y * t), y), x, TIMES[:steps], reverse=True)

    assert len(steps_in(checked_schedule(looped, random(5)), Repeat)) == loops


@pytest.mark.parametrize(("width", "is_scalar"), [(2, True), (300, False)])
def test_a_loop_over_a_few_numbers_keeps_them_while_its_tape_grows(width, is_scalar):
    def with_gradient(x):
        def step(i, a, b):
            return i + 1, sd.sin(a) + 0.01 * b, 0.999 * b + 0.001 * a

        _, a, b = sd.static.nn.while_loop(lambda i, a, b: i < 300 * x[0], step, [sd.zeros([], "float64"), x, x * 2])
        return [a, sd.autograd.grad(a * b, x)]

    loops = steps_in(checked_schedule(with_gradient, random(width, low=1, high=2)), Repeat)
    assert [is_scalar_loop(loop) for loop in loops if loop.tape] == [is_scalar]
