"""Fourier transforms on every engine, against NumPy's in extended precision."""

import numpy as np
import pytest
from helpers import assert_close, build, dtypes, feed, run
from simulated_gpu.arrays import GpuArray

import staticad as sd
from staticad import func, prims

engines = pytest.mark.parametrize("engine", ["native", "numpy", "paddle"])


def noise(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def all_kinds(library, x, y, axis=-1):
    z, n = x + 1j * y, x.shape[axis]
    fft = library.fft
    return [fft.ifft(z, axis=axis), fft.rfft(x, axis=axis, norm="ortho"), fft.irfft(z, n, axis=axis)]


def assert_accurate(shape, dtype, axis=-1, **options):
    """In the root mean square, where NumPy's own error is about one rounding."""
    x, y = (noise(*shape, dtype=dtype, seed=seed) for seed in range(2))
    got = run(lambda x, y: all_kinds(sd, x, y, axis), x, y, **options)
    for a, b in zip(got, all_kinds(np, x.astype(np.longdouble), y.astype(np.longdouble), axis), strict=True):
        assert (a.shape, a.real.dtype) == (b.shape, dtype)
        assert np.linalg.norm(a - b) <= 3 * np.finfo(dtype).eps * np.linalg.norm(b)


# Each radix alone and in company, odd and even halves, and a prime that is left to NumPy.
@pytest.mark.parametrize("length", [1, 2, 3, 4, 6, 16, 35, 62, 74, 120, 256])
def test_every_radix(length):
    assert_accurate((length, 19), "float32" if length % 3 else "float64", 0, engine="native")


@pytest.mark.parametrize(
    ("shape", "axis"), [((7,), 0), ((3, 12), 1), ((5, 8, 3), 1), ((70, 96), 1), ((2, 32, 33, 32), 1), ((0, 4), 1)]
)
def test_any_layout(shape, axis):
    assert_accurate(shape, "float32", axis, engine="native")


@pytest.mark.parametrize(("shape", "axis"), [((1024,), 0), ((405, 2), 0), ((3, 250), 1), ((9, 2310), 1)])
def test_long_lines_are_cut(shape, axis):
    assert_accurate(shape, "float64", axis, engine="native")


def test_on_narrower_vectors(native_executor):
    x, y = noise(11, 48), noise(11, 48, seed=1)
    program, ys = build(lambda x, y: all_kinds(sd, x, y), x, y)
    for got, want in zip(native_executor.run(program, feed(x, y), ys), all_kinds(np, x, y), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-13)


@pytest.mark.exhaustive
@dtypes
def test_a_very_long_line(dtype):
    assert_accurate((5 << 16,), dtype, engine="native")


@engines
@pytest.mark.parametrize("axis", [0, 1])
def test_unknown_lengths(engine, axis):
    program, ys = build(lambda x, y: all_kinds(sd, x, y, axis), noise(1, 6), noise(1, 6), any_batch=True)
    executor = sd.Executor(engine=engine)
    for rows in [1, 5, 38, 0][: 3 + axis]:
        x, y = noise(rows, 6), noise(rows, 6, seed=1)
        for got, want in zip(executor.run(program, feed(x, y), ys), all_kinds(np, x, y, axis), strict=True):
            assert_close(got.view("float64"), np.ascontiguousarray(want).view("float64"))


@engines
@pytest.mark.parametrize("length", [8, 300, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (9, 315))])
def test_reverse_mode_is_the_transpose(engine, length):
    x, y = noise(2, length), noise(2, length, seed=1)

    def paired(library, x, y):
        parts = [part(z) for z in all_kinds(library, x, y) for part in (library.real, library.imag)]
        return sum((part * noise(*part.shape, seed=i)).sum() for i, part in enumerate(parts))

    by_x, by_y = run(lambda x, y: sd.static.gradients(paired(sd, x, y), [x, y]), x, y, engine=engine)
    u, v = noise(2, length, seed=2), noise(2, length, seed=3)
    assert_close((by_x * u + by_y * v).sum(), paired(np, u, v))


@engines
def test_lines_do_not_disturb_each_other(engine):
    x = noise(4, 16)
    x[0, 3], x[2] = np.nan, x[2] * 1e200
    with np.errstate(invalid="ignore"):
        for got, want in zip(run(lambda x: all_kinds(sd, x, x), x, engine=engine), all_kinds(np, x, x), strict=True):
            assert np.isnan(got[0]).any()
            np.testing.assert_allclose(got[1::2], want[1::2], atol=1e-14)


def test_a_line_that_is_not_used_passes_on_no_nan():
    x = np.array([[1.0, 4.0, 9.0], [0.0, 0.0, 0.0]])
    slope = func.grad(lambda x: np.fft.rfft(np.sqrt(x))[0, 0].real)(x)
    assert_close(slope, [[1 / 2, 1 / 4, 1 / 6], [0, 0, 0]])


@pytest.mark.parametrize("length", [6, 400])
def test_the_imaginary_parts_of_the_ends_are_ignored(length):
    x, y = noise(length // 2 + 1), noise(length // 2 + 1, seed=1)
    want = np.fft.irfft(x + 1j * y)
    y[[0, -1]] = np.nan
    assert_close(run(lambda x, y: sd.fft.irfft(sd.complex(x, y)), x, y, engine="native"), want)


def test_a_loop_of_transforms_runs_in_tiles():
    def smoothed(u):
        return sd.scan(lambda u, _: (np.fft.irfft(np.fft.rfft(u * u) / np.arange(2, 19)), None), u, None, length=9)[0]

    u = want = noise(300, 32)
    for _ in range(9):
        want = np.fft.irfft(np.fft.rfft(want * want) / np.arange(2, 19))
    assert_close(func.jit(smoothed)(u), want)


def test_on_a_gpu(gpu):
    x, y = noise(3, 10), noise(3, 10, seed=1)
    program, ys = build(lambda x, y: all_kinds(sd, x, y), x, y)
    for got, want in zip(gpu.run(program, feed(x, y), ys), all_kinds(np, x, y), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-14)


@pytest.mark.parametrize(("op", "operands", "length"), [("dft", 2, 4), ("dft_of_real", 1, 4), ("dft_to_real", 2, 7)])
@pytest.mark.parametrize("twice", [False, True])
def test_kernels_need_only_numpys_protocols(op, operands, length, twice):
    arrays = [noise(4, 2, seed=seed) for seed in range(operands)]
    kernel, attrs = getattr(prims, op).evaluate, {"axis": 0, "length": length, "power": 1, "twice": twice}
    assert_close(kernel(*map(GpuArray, arrays), **attrs).data, kernel(*arrays, **attrs))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: sd.fft.fft(x, 0), ValueError, "at least one point"),
        (lambda x: sd.fft.irfft(x[:, :1]), ValueError, "at least one point"),
        (lambda x: sd.fft.fft(x, axis=2), ValueError, "axis 2"),
        (lambda x: sd.fft.fft(x, norm="unit"), ValueError, "norm must be"),
        (lambda x: sd.fft.rfft(x * 1j), TypeError, "expected real values"),
        (lambda x: sd.fft.fftn(x, [2], [0, 1]), ValueError, "1 lengths, but there are 2 axes"),
        (lambda x: sd.fft.rfftn(x, axes=[]), ValueError, "at least one axis"),
        (lambda x: sd.fft.fftfreq(0), ValueError, "must be positive"),
        (lambda x: sd.scipy.fft.dct(x, 5), ValueError, "type must be"),
        (lambda x: sd.scipy.fft.dct(x, 1, 1), ValueError, "cannot have 1 points"),
        (lambda x: sd.scipy.fft.fft(x, plan=1), TypeError, "plan is not built"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        build(call, noise(3, 4))


def test_a_feed_without_points_is_refused():
    with pytest.raises(ValueError, match="fft"):
        run(sd.fft.fft, np.zeros(0), any_batch=True)
