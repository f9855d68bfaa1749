"""The compiler and the native engine, against the NumPy engine and NumPy itself."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import DIFFERENCES, ROOT, assert_close, build, dtypes, feed, random, run
from random_programs import RandomProgram

import staticad as sd
from staticad.compiler import rows, tilings
from staticad.compiler.kernels import Call, Machine, Product, Region, all_steps
from staticad.compiler.schedule import make_schedule
from staticad.engines.native import engine
from staticad.ir import Graph
from staticad.transforms.lower import lower

ad = sd.autograd


def assert_engines_agree(executor, program, inputs, outputs):
    reference = sd.Executor(engine="numpy").run(program, inputs, outputs)
    for got, want in zip(executor.run(program, inputs, outputs), reference, strict=True):
        assert_close(got, want)


def assert_gradients_match_differences(executor, made):
    """The gradients of a random program, along a random direction."""
    limits, rng = DIFFERENCES["float64"]["first_order_grad"], np.random.default_rng(0)
    point = list(made.feed.values())
    values = sd.Executor(engine="numpy").compile(made.program, made.inputs, made.values[-3:])
    gradients = executor.run(made.program, made.feed, made.outputs)[2 : 2 + len(point)]

    def slope(direction, step):
        ahead, behind = (values(*(x + h * v for x, v in zip(point, direction, strict=True))) for h in (step, -step))
        # Subtracting before summing keeps the rounding of a long sum out.
        return sum(np.sum(a - b) for a, b in zip(ahead, behind, strict=True)) / (2 * step)

    # A step across a kink or a jump gives a slope that changes with the step. So the differences choose, without a
    # look at the gradients, the first direction and step at which halving the step changes nothing.
    for step in limits["eps"] * 0.7 ** np.arange(20):
        direction = [rng.uniform(-1, 1, x.shape) for x in point]
        want = slope(direction, step)
        if np.isclose(slope(direction, step / 2), want, limits["rtol"] / 4, limits["atol"] / 4):
            break
    else:
        pytest.fail("every direction that was tried crosses a kink")
    got = sum(np.vdot(g, v) for g, v in zip(gradients, direction, strict=True))
    np.testing.assert_allclose(got, want, limits["rtol"], limits["atol"])


def schedule_of(outputs):
    graph = Graph.of(lower([y._node for y in outputs], optimize=True))
    return make_schedule(graph, Machine(vector_bytes=32, threads=lambda: 2))


def calls_of(outputs):
    return [step for step in all_steps(schedule_of(outputs).steps) if isinstance(step, Call)]


def poisson_gradient(x, *weights):
    u = x
    for weight in weights:
        u = sd.tanh(u @ weight)
    first = ad.grad(u, x)
    residual = sum(ad.grad(first[:, i], x)[:, i] for i in range(2)) + u[:, 0] - 1
    return ad.grad(sd.mean(residual**2), list(weights))


def poisson_inputs(points, width=24, dtype="float64"):
    weights = [random(*shape, low=-0.3, high=0.3) for shape in [(2, width), (width, width), (width, 1)]]
    return [array.astype(dtype) for array in [random(points, 2), *weights]]


def poisson_program(arrays):
    program = sd.Program()
    with sd.program_guard(program):
        inputs = [sd.data(f"x{i}", a.shape if i else [None, 2], a.dtype) for i, a in enumerate(arrays)]
        return program, poisson_gradient(*inputs)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    made, executor = RandomProgram(seed), sd.Executor(engine="native")
    assert_engines_agree(executor, made.program, made.feed, made.outputs)
    assert_gradients_match_differences(executor, made)


@pytest.mark.sampled("seed")
@pytest.mark.parametrize("seed", range(100, 112))
def test_random_programs_tiled_wherever_they_can_be(seed, native_executor, monkeypatch):
    monkeypatch.setattr(rows, "_LEAST_WORK", 1)
    monkeypatch.setattr(tilings, "FEWEST_ROWS", 2)
    made = RandomProgram(seed)
    assert_engines_agree(native_executor, made.program, made.feed, made.outputs)
    assert_gradients_match_differences(native_executor, made)


@pytest.mark.sampled("width", "native_executor")
@dtypes
@pytest.mark.parametrize("width", [5, 27, 130])
def test_a_training_step_at_awkward_sizes(width, dtype, native_executor):
    program, outputs = poisson_program(poisson_inputs(1, width, dtype))
    for points in (1, 63, 1025):
        assert_engines_agree(native_executor, program, feed(*poisson_inputs(points, width, dtype)), outputs)


@dtypes
@pytest.mark.parametrize("equation", ["ij,jk->ik", "ji,jk->ki", "ij,kj->ik", "bij,bjk->ibk"])
@pytest.mark.parametrize("by_blas", [False, True])
def test_large_products(equation, dtype, by_blas, monkeypatch):
    if by_blas:
        monkeypatch.setattr(tilings, "_LARGEST_SHARED_FACTOR", 1000)
        monkeypatch.setattr(tilings, "_LARGE_ARRAY", 1 << 30)
    lengths = {"b": 2, "i": 370, "j": 400, "k": 380}
    a, b = (random(*map(lengths.get, term)).astype(dtype) for term in equation[: equation.index("-")].split(","))
    program, y = build(lambda a, b: sd.einsum(equation, a, b[..., ::-1]), a, b)
    products = [call.kernel for call in calls_of([y]) if isinstance(call.kernel, Product)]
    assert {kernel.for_blas for kernel in products} == {by_blas}
    assert_close(
        sd.Executor().run(program, feed(a, b), y)[0],
        np.einsum(equation, a, b[..., ::-1], dtype="float64", optimize=True),
    )


def test_a_long_float32_sum_stays_accurate():
    x = random(3_000_000).astype("float32")
    assert_close(run(sd.mean, x, any_batch=True), x.mean(dtype="float64"))


def test_a_training_step_is_one_region():
    steps = schedule_of(poisson_program(poisson_inputs(1))[1]).steps
    assert sum(isinstance(step, Region) for step in steps) == 1


def test_a_new_batch_size_compiles_nothing_and_needs_no_more_memory(monkeypatch):
    program, outputs = poisson_program(poisson_inputs(1))
    executor, large = sd.Executor(engine="native"), feed(*poisson_inputs(300_000))
    executor.run(program, feed(*poisson_inputs(20_000)), outputs)
    monkeypatch.delattr(engine, "make_schedule")
    tracemalloc.start()
    try:
        executor.run(program, large, outputs)
        assert tracemalloc.get_traced_memory()[1] < large["x0"].nbytes / 10
    finally:
        tracemalloc.stop()


def test_a_long_chain_shares_its_kernels():
    def chain(x):
        y = x
        for _ in range(1500):
            y = sd.sin(y) * 1.001
        return [y]

    x = want = random(4)
    program, outputs = build(chain, x)
    assert len({call.kernel for call in calls_of(outputs)}) <= 4
    for _ in range(1500):
        want = np.sin(want) * 1.001
    assert_close(sd.Executor().run(program, feed(x), outputs)[0], want)


def test_any_number_of_threads_gives_the_same_bits():
    script = """
from engines.test_native import *
arrays = poisson_inputs(30_001, dtype="float32")
program, outputs = poisson_program(arrays)
print([y.tobytes().hex() for y in sd.Executor(engine="native").run(program, feed(*arrays), outputs)])
"""

    def bits(threads):
        environment = os.environ | {"STATICAD_NUM_THREADS": threads}
        return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT / "tests", env=environment)

    assert bits("1") == bits("2") == bits("5")
