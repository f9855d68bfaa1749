"""Long float32 sums stay accurate. Equal terms are the worst case, since their rounding errors all lean one way."""

import numpy as np
import pytest

import staticad as sd
from staticad.ir import toposort
from staticad.transforms.control import loop
from staticad.transforms.lower import lower

N = 100_003
RTOL = 4e-6  # Adding these in a row is off by 1e-4 or more.


def gradient(y, x):
    return sd.autograd.grad(sd.sum(y), x)


def zeros_for(x):
    return sd.cast(x < 0, "int64")


def scanned(x, w):
    return sd.scan(lambda carry, row: (carry, w * row), 0.0, x)[1]


def looped(x, w):
    step = lambda i, y: (i + 1, y + w * x[i])  # noqa: E731
    return sd.static.nn.while_loop(lambda i, y: i < N, step, [sd.zeros([], "int64"), w * 0])[1]


# A function, the shapes of its operands, and what each element of the result is if all of theirs are `c`.
CASES = {
    "all": (sd.sum, [(1, N)], lambda c: N * c),
    "rows": (lambda x: sd.sum(x, 1), [(3, N)], lambda c: N * c),
    "short rows": (lambda x: sd.sum(x, 1), [(3, 1999)], lambda c: 1999 * c),
    "columns": (lambda x: sd.mean(x, 0), [(N, 3)], lambda c: c),
    "middle": (lambda x: sd.sum(x, 1), [(2, N, 17)], lambda c: N * c),
    "both ways": (lambda x: sd.sum(x * x, 0)[0] + sd.sum(x * x, 1), [(2, N)], lambda c: (N + 2) * c * c),
    "dot": (sd.dot, [(N,), (N,)], lambda c: N * c * c),
    "matmul": (sd.matmul, [(3, N), (N, 17)], lambda c: N * c * c),
    "batched matmul": (sd.matmul, [(20, 2, 20_000), (20, 20_000, 2)], lambda c: 20_000 * c * c),
    "two summed axes": (
        lambda a, b: sd.einsum("ijk,kjl->il", a, b),
        [(2, 300, 200), (200, 300, 3)],
        lambda c: 60_000 * c * c,
    ),
    "cumsum": (lambda x: sd.cumsum(x, 0)[-1], [(N, 2)], lambda c: N * c),
    "gradient of cumsum": (lambda x, w: gradient(sd.cumsum(x) * w, x)[0], [(N,), (N,)], lambda c: N * c),
    "gradient of gather": (lambda t, w: gradient(t[zeros_for(w)] * w, t)[0], [(2,), (N,)], lambda c: N * c),
    "gradient of a layer": (lambda x, w: gradient(x @ w, w), [(N, 3), (3, 2)], lambda c: N * c),
    "gradient of scan": (lambda x, w: gradient(scanned(x, w), w), [(N,), (2,)], lambda c: N * c),
    "gradient of while": (lambda x, w: gradient(looped(x, w), w), [(N,), (2,)], lambda c: N * c),
    "gradient of chunks": (
        lambda x, w: gradient(sd.func.vmap(lambda row: w * row, chunk_size=4)(x), w),
        [(N,), (2,)],
        lambda c: N * c,
    ),
    "second derivative of scan": (
        lambda x, w: gradient(gradient(scanned(x, w) ** 2, w), w),
        [(N,), (2,)],
        lambda c: 2 * N * c * c,
    ),
    "softmax": (lambda x: sd.nn.functional.softmax(x * sd.cumsum(x * 0, 0), 0), [(N, 2)], lambda c: 1 / N),
}


def assert_accurate(executor, function, shapes, exact, known):
    arrays = {f"x{i}": np.full(shape, 0.1, "float32") for i, shape in enumerate(shapes)}
    with sd.program_guard(program := sd.Program()):
        inputs = [
            sd.data(name, [n if is_known else None for n, is_known in zip(x.shape, known(x), strict=True)], "float32")
            for name, x in arrays.items()
        ]
        y = function(*inputs)
    [got] = executor.run(program, arrays, [y])
    assert got.dtype == "float32"
    np.testing.assert_allclose(got, exact(float(np.float32(0.1))), RTOL)


LENGTHS = {
    "fixed": lambda x: [True for _ in x.shape],
    "long unknown": lambda x: [n < 1000 for n in x.shape],
    "all unknown": lambda x: [False for _ in x.shape],
}


@pytest.mark.parametrize("lengths", LENGTHS)
@pytest.mark.parametrize("name", CASES)
def test_on_the_native_engine(name, lengths):
    assert_accurate(sd.Executor(engine="native"), *CASES[name], LENGTHS[lengths])


LOOPS = ["gradient of scan", "gradient of while", "gradient of chunks", "second derivative of scan"]


@pytest.mark.parametrize("name", [name for name in CASES if name not in LOOPS])  # So many steps would take long.
def test_on_the_numpy_engine(name):
    assert_accurate(sd.Executor(engine="numpy"), *CASES[name], LENGTHS["fixed"])


@pytest.mark.parametrize("name", ["rows", "cumsum", "gradient of gather", "gradient of a layer"])
def test_on_a_gpu(name, gpu):
    assert_accurate(gpu, *CASES[name], LENGTHS["long unknown"])


@pytest.mark.parametrize(("steps", "is_wide"), [(512, False), (513, True), (None, True)])
def test_only_a_long_loop_adds_in_float64(steps, is_wide):
    with sd.program_guard(sd.Program()):
        w = sd.data("w", [2], "float32")
        slope = gradient(scanned(sd.data("x", [steps], "float32"), w), w)
    loops = [node for node in toposort(lower([slope._node], optimize=True)) if node.op is loop]
    assert any(type.dtype == "float64" for node in loops for type in node.types) == is_wide


def test_a_chunk_of_very_many_tiles(native_executor):
    """Each of the 64 chunks adds about a thousand tiles."""
    with sd.program_guard(program := sd.Program()):
        x = sd.data("x", [None], "float32")
        rows = sd.arange(2**25, dtype="int32")
        total = sd.sum(sd.where(rows >= 0, x[0], x[1]))
    np.testing.assert_allclose(native_executor.run(program, {"x": [0.1, 0]}, [total])[0], 0.1 * 2**25, RTOL)


@pytest.mark.parametrize("terms", [0, 1, 512, 513, 1024, 1500])
def test_blas_takes_every_term_once(terms):
    rng = np.random.default_rng(terms)
    a, b = (rng.integers(-9, 9, shape).astype("float32") for shape in [(2, 5, terms), (2, terms, 7)])
    with sd.program_guard(program := sd.Program()):
        y = sd.data("a", [2, None, None], "float32") @ sd.data("b", [2, None, None], "float32")
    assert "BLAS" in sd.Executor(engine="native").explain(program, y)
    np.testing.assert_array_equal(sd.Executor(engine="native").run(program, {"a": a, "b": b}, [y])[0], a @ b)
