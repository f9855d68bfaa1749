"""Scatters, copies and second passes over arrays that several threads share."""

import os
import subprocess
import sys

import numpy as np
import pytest
from compiler.schedules import checked_schedule, kinds_in, steps_in
from helpers import CHILD_SECONDS, random, run

import staticad as sd
from staticad.compiler import second_pass
from staticad.compiler.kernels import Call, Map, Region

ROWS = 30_001


def segment_sums(x, index, length):
    return [sd.scatter(sd.zeros([length, x.shape[1]], x.dtype), index, x * x + 0.3, overwrite=False)]


def indices(length):
    return np.random.default_rng(0).integers(-length, length, ROWS)


@pytest.mark.parametrize(("length", "is_split"), [(50, False), (20_001, True)])
def test_chunks_have_a_copy_of_a_small_scatter_and_a_part_of_a_large_one(length, is_split, native_executor):
    given = random(ROWS, 4), indices(length)
    schedule = checked_schedule(lambda *given: segment_sums(*given, length), *given, executor=native_executor)
    assert (length in [region.rows for region in steps_in(schedule, Region)]) == is_split
    maps = [call.kernel for call in steps_in(schedule, Call) if isinstance(call.kernel, Map)]
    assert any(store.mask is not None for kernel in maps for store in kernel.stores) == is_split


@pytest.mark.parametrize(("n", "regions"), [(100, 0), (401, 1)])
def test_only_a_large_copy_is_shared_out(n, regions):
    schedule = checked_schedule(lambda x: [x], random(n, n))
    assert kinds_in(schedule) == ["copy"]
    assert len(steps_in(schedule, Region)) == regions


@pytest.fixture
def small_cache(monkeypatch):
    monkeypatch.setattr(second_pass, "_CACHED_BYTES", 1000)


def products(x):
    """Its rounding depends on which product is fused with the sum, and so on what else a kernel computes."""
    return x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3]


@pytest.mark.usefixtures("small_cache")
@pytest.mark.parametrize(
    ("value", "summary", "is_kept"),
    [
        pytest.param(products, sd.mean, False, id="cheap"),
        pytest.param(lambda x: sd.sin(products(x)), sd.mean, True, id="costly"),
        pytest.param(products, sd.max, True, id="with its maximum"),
    ],
)
def test_cheap_rows_are_computed_again_after_a_sum_over_them(value, summary, is_kept):
    def centred(x):
        y = value(x)
        return [sd.sum(sd.sin(y - summary(y)) * y)]

    assert (checked_schedule(centred, random(ROWS, 4)).workspace_bytes > ROWS * 8) == is_kept


@pytest.mark.usefixtures("small_cache")
@pytest.mark.parametrize("seen", [lambda y, x: sd.where(x[:, 0] > 0.3, y, -1.0), lambda y, x: sd.abs(y)])
def test_a_maximum_equals_one_of_its_rows_in_the_second_pass(seen):
    def at_the_maximum(x):
        y = products(x)
        return sd.sum(sd.where(y == sd.max(seen(y, x)), x[:, 0] * x[:, 1], 0.0))

    compiled = sd.func.jit(at_the_maximum)
    for seed in range(20):
        x = random(ROWS, 4, seed=seed)
        assert compiled(x) == np.prod(x[products(x).argmax(), :2])


@pytest.mark.usefixtures("small_cache")
def test_a_stored_mask_stays_true_of_the_rows_that_it_tested():
    def roots(x):
        y = x[:, 0] * x[:, 1] - x[:, 2] * x[:, 3]
        is_positive = y > 0
        mean = sd.mean(sd.where(is_positive, y, x[:, 2] * x[:, 3]))
        return [is_positive, sd.sum(sd.sin(sd.sqrt(sd.where(is_positive, y * mean, x[:, 0] * x[:, 1]))))]

    assert np.isfinite(run(roots, np.tile(random(ROWS, 2), 2), engine="native")[1])


def test_any_number_of_threads_gives_the_same_bits():
    script = """
import hashlib
from compiler.test_large_arrays import *

def function(x, index):
    sums = [*segment_sums(x, index, 20_001), *segment_sums(x, index % 50, 50)]
    return [*sums, *sd.scan(lambda y, _: (sd.sin(y), sd.sum(y)), x, None, length=6)]

results = run(function, random(ROWS, 4).astype("float32"), indices(20_001), engine="native")
print([hashlib.sha256(y).hexdigest() for y in results])
"""

    def bits(threads):
        environment = os.environ | {"STATICAD_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=CHILD_SECONDS)

    assert bits("1") == bits("2") == bits("5")
