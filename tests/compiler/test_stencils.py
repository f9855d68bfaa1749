"""Slices and padding fuse with their readers, without a read outside an array or a second rounding that shows."""

import numpy as np
import pytest
from compiler.schedules import checked_schedule, kinds_in
from helpers import random, run

import staticad as sd

pad, X = sd.nn.functional.pad, random(3000)


def laplacian(y):
    return pad(y[2:] + y[:-2] - 2 * y[1:-1], [1, 1])


@pytest.mark.parametrize(
    ("function", "stored"),
    [
        pytest.param(lambda x: [x + laplacian(x * x + x)], 0, id="cheap"),
        pytest.param(lambda x: [x + laplacian(sd.sin(sd.tanh(x)))], 1, id="costly"),
        pytest.param(lambda x: [laplacian(y := x * x + x) + (y > 1)], 1, id="compared"),
        pytest.param(lambda x: [laplacian(y := x * x + x), sd.max(sd.abs(y))], 1, id="with its maximum"),
    ],
)
def test_an_operand_is_computed_for_each_neighbour_if_it_is_cheap_and_may_round_otherwise(function, stored):
    schedule = checked_schedule(function, X)
    assert schedule.workspace_bytes // X.nbytes == stored
    assert stored or kinds_in(schedule) == ["fused"]


def test_arrays_shorter_than_the_stencil(native_executor):
    def periodic(x):
        y = sd.concat([x[-2:], sd.sin(x), x[:3]])
        z = pad(y[3:] * y[:-3], [1, 1], value=0.5)
        return [z, sd.autograd.grad(sd.sum(z * z), x)]

    checked_schedule(periodic, X, rows=[0, 1, 2, 3, 17, 3000], executor=native_executor)


def test_what_lies_outside_an_array_fails_no_check_and_spreads_no_nan():
    def quotients(x):
        counts = (x * 100).astype("int64")
        return [pad(1000 // counts[1:], [1, 1]) * 2, sd.sum(pad(sd.log(x[1:]) / x[:-1], [2, 1]))]

    checked_schedule(quotients, X, rows=[0, 1, 3000])
    with pytest.raises(ZeroDivisionError):
        run(quotients, np.r_[X, 0], engine="native")
