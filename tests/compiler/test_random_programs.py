"""Seeded programs of the shapes that the compiler has special forms for, against the NumPy engine."""

import numpy as np
import pytest
from helpers import assert_close
from random_programs import CarryingProgram, ShapedProgram

import staticad as sd
from staticad.compiler import control, products, rows, second_pass, splitting, stencils, tilings
from staticad.transforms.simplify import layout

# With these, a small program takes the paths of a large one.
LOW_THRESHOLDS = [
    (control, "_LARGEST_COPIED_CARRY", 1),
    (layout, "LONG_AXIS", 3),
    (products, "_LARGEST_UNPACKED", 1),
    (rows, "_LEAST_WORK", 1),
    (second_pass, "_MOST_KEPT_BYTES", 1),
    (splitting, "_LEAST_ELEMENTS", 16),
    (stencils, "_FEWEST_ELEMENTS", 1),
    (stencils, "LONG_AXIS", 3),
    (tilings, "FEWEST_ROWS", 2),
    (tilings, "_SHARED_WORK", 1 << 30),
]

kinds = pytest.mark.parametrize("kind", [ShapedProgram, CarryingProgram])


def seeds(first, quick, exhaustive):
    later = range(first + quick, first + quick + exhaustive)
    values = [*range(first, first + quick), *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in later)]
    return pytest.mark.parametrize("seed", values)


def assert_agrees(executor, made, runs=2):
    """A later run finds what the one before left in the workspace. The inputs, and so the terms, are near 1 in size."""
    reference = sd.Executor(engine="numpy").run(made.program, made.feed, made.outputs)
    for _ in range(runs):
        for got, want in zip(executor.run(made.program, made.feed, made.outputs), reference, strict=True):
            assert_close(got, want, scale=1)


@kinds
@seeds(0, 5, 35)
def test_as_they_are(kind, seed):
    assert_agrees(sd.Executor(engine="native"), kind(seed))


@kinds
@seeds(100, 5, 10)
@pytest.mark.sampled("kind", "seed")
def test_with_low_thresholds(kind, seed, native_executor, monkeypatch):
    for setting in LOW_THRESHOLDS:
        monkeypatch.setattr(*setting)
    assert_agrees(native_executor, kind(seed))


@seeds(200, 4, 30)
def test_with_one_element_that_is_not_finite(seed):
    made = CarryingProgram(seed)
    x = made.feed["x0"]
    x.flat[seed % x.size] = made.pick([np.nan, np.inf])
    assert_agrees(sd.Executor(engine="native"), made)


@kinds
@seeds(300, 1, 8)
def test_on_a_gpu(kind, seed, gpu):
    assert_agrees(gpu, kind(seed), runs=3)


@kinds
@seeds(402, 2, 0)
def test_on_paddle(kind, seed):
    pytest.importorskip("paddle")
    assert_agrees(sd.Executor(engine="paddle"), kind(seed), runs=1)
