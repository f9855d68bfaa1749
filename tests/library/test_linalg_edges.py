"""What the table of cases cannot say about linear algebra: degenerate and bad matrices, sizes, orders and engines."""

import numpy as np
import pytest
import scipy.linalg
from helpers import assert_matches_differences, random, run
from numpy.testing import assert_allclose

import staticad as sd
import staticad.scipy.linalg as ours
from staticad import func

ONE = np.float64(1)


def signed(*shape, seed=0):
    return random(*shape, seed=seed, low=-1, high=1)


def complex_matrices(*shape, seed=0):
    return signed(*shape, seed=seed) + 1j * signed(*shape, seed=seed + 100)


def slope(function):
    return lambda t: func.jvp(function, [t], [ONE])[1]


@pytest.fixture
def plain_engine(monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


def dense(band, above):
    (width, n), matrix = band.shape, np.zeros((band.shape[1],) * 2, band.dtype)
    for d, j in np.ndindex(width, n):
        if 0 <= j + d - above < n:
            matrix[j + d - above, j] = band[d, j]
    return matrix


@pytest.mark.parametrize(
    ("below", "above", "n"),
    [
        (1, 1, 30),
        (9, 4, 20),
        *(pytest.param(*x, marks=pytest.mark.exhaustive) for x in [(0, 0, 5), (2, 0, 7), (3, 2, 2)]),
    ],
)
def test_a_banded_solve_pivots_and_has_a_gradient(below, above, n):
    band, b, weights = signed(below + above + 1, n), signed(n, 2), signed(n, 2, seed=1)
    if below and above:
        band[above, ::2] = 0
    matrix = dense(band, above)
    band[:above, 0] = np.nan  # The corners are no part of the matrix.

    def with_gradients(band, b):
        x, pull = func.vjp(lambda *xs: ours.solve_banded((below, above), *xs), band, b)
        return x, *pull(weights)

    x, by_band, by_b = func.jit(with_gradients)(band, b)
    want, pulled = np.linalg.solve(matrix, b), np.linalg.solve(matrix.T, weights)
    assert_allclose(x, want, 1e-9)
    assert_allclose(by_b, pulled, 1e-9)
    assert_allclose(dense(by_band, above), -pulled @ want.T * dense(np.ones_like(band), above), 1e-9)


def test_a_singular_band_spoils_no_other(func_engine):
    bands, b = np.stack([signed(3, 6)] * 3), signed(6)
    bands[1, :, 5], bands[2, 1, 2] = 0, np.inf
    x = func.jit(lambda bands: ours.solve_banded((1, 1), bands, b))(bands)
    assert_allclose(x[0], scipy.linalg.solve_banded((1, 1), bands[0], b), 1e-11)
    assert np.isnan(x[1:]).all()


def test_implicit_steps_on_a_grid_of_unknown_length():
    def energy(k, u):
        def step(u, _):
            return ours.solve_banded((1, 1), sd.stack([-k, 1 + 2 * k, -k]), u), None

        return sd.sum(sd.scan(step, u, length=20)[0] ** 2)

    def reference(k):
        return np.sum((np.linalg.matrix_power(dense(np.stack([-k, 1 + 2 * k, -k]), 1), -20) @ u) ** 2)

    k, u = random(12), signed(12)
    assert_matches_differences(run(lambda k, u: func.grad(energy)(k, u), k, u, any_batch=True)[None], reference, k)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.eigh(a).eigenvectors[:, 1],
        lambda a: np.linalg.eig(a).eigenvectors[:, 1],
        lambda a: np.linalg.svd(a[:, :2]).U,
    ],
    ids=["eigh", "eig", "svd"],
)
@pytest.mark.exhaustive
def test_third_derivatives_of_complex_vectors(function, plain_engine):
    a, direction, weights = complex_matrices(3, 3), complex_matrices(3, 3, seed=1), complex_matrices(3, seed=2)
    second = func.jit(slope(func.grad(lambda t: (weights @ function(a + t * direction)).sum().real)))
    assert_matches_differences(np.reshape(func.grad(second)(0 * ONE), (1, 1)), second, np.zeros(()))


def test_a_hamiltonian_in_blocks_with_degenerate_excited_states(plain_engine):
    """The ground state has no first component, and is an eigenvector of `[[0, -i t], [i t, 1]]`."""

    def ground(t):
        values, vectors = np.linalg.eigh(np.diag([5.0, 0, 1, 5]) + 1j * t * np.diag([0.0, 1, 0], -1))
        return np.stack([values[0], abs(vectors[1, 0]) ** 2])

    def exact(t):
        root = (1 + 4 * t * t) ** 0.5
        return np.stack([(1 - root) / 2, (1 + 1 / root) / 2])

    assert_allclose(*(slope(func.jacrev(f))(0.3 * ONE) for f in (ground, exact)), 1e-12)


@pytest.mark.parametrize("block", [np.eye(2), np.array([[1.0, 1], [0, 1]])], ids=["repeated", "defective"])
@pytest.mark.parametrize("basis", [np.eye(3), signed(3, 3)], ids=["exactly", "nearly"])
def test_only_a_simple_eigenvalue_has_a_slope(block, basis, plain_engine):
    a, direction = basis @ scipy.linalg.block_diag(3, block) @ np.linalg.inv(basis), signed(3, 3, seed=1)
    values, slopes = func.jvp(sd.linalg.eigvals, [a], [direction])
    assert np.isnan(slopes[abs(values) < 2]).all()
    gradient = func.grad(lambda a: abs(sd.linalg.eigvals(a)).max())(a)
    assert_allclose(gradient, np.outer(np.linalg.inv(basis)[0], basis[:, 0]), atol=1e-12)


def test_a_dominant_eigenvalue_bends_although_the_others_tie(plain_engine):
    def growth(t):  # Its eigenvalues are 2 plus and minus the root of `1 + t`, and two zeros.
        return sd.linalg.eigvals(
            np.diag([1.0, 3, 0, 0]) + np.diag([1.0, 0, 0], 1) + t * np.diag([1.0, 0, 0], -1)
        ).real.max()

    assert_allclose(func.grad(func.grad(growth))(3 * ONE), -1 / 32, 1e-12)


def test_a_complex_determinant_is_smooth_where_it_vanishes(plain_engine):
    a = complex_matrices(5, 5)
    root = np.linalg.eigvals(a)[0]

    def shifted(t):
        return np.linalg.det((root + t) * np.eye(5) - a)

    derivatives = func.jvp(func.jacrev(shifted), [0 * ONE], [ONE])
    assert_allclose(derivatives, [np.polyval(np.polyder(np.poly(a), k), root) for k in (1, 2)], 1e-11)


@pytest.mark.parametrize("a", [np.eye(3), np.eye(3) + np.eye(3, k=1)], ids=["repeated", "defective"])
def test_roots_and_logarithms_at_repeated_eigenvalues(a, plain_engine):
    direction = signed(3, 3)
    for undone in (lambda a: ours.sqrtm(a) @ ours.sqrtm(a), lambda a: ours.expm(ours.logm(a))):
        assert_allclose(func.vjp(undone, a)[1](direction)[0], direction, atol=1e-13)


def test_a_root_is_complex_only_if_its_matrix_is(plain_engine):
    a = np.diag([4.0, -1])
    assert np.isnan(func.jit(ours.sqrtm)(a)).all()
    assert_allclose(func.jit(ours.sqrtm)(a + 0j), np.diag([2, 1j]))
    assert_allclose(func.jit(ours.sqrtm)(np.ones((4, 4))), np.ones((4, 4)) / 2, 1e-7)


@pytest.mark.parametrize("values", [(1e-200, 1e200), (1 + 1e-9, 1 - 1e-9), (1e-8, 3e-8)])
def test_a_logarithm_keeps_its_digits(values, plain_engine):
    assert_allclose(func.jit(ours.logm)(np.diag(values)), np.diag(np.log(values)), 1e-13, 1e-14)


@pytest.mark.parametrize(
    "a", [np.eye(5, 2), np.zeros((4, 2)), np.ones((2, 5)), complex_matrices(6, 3), np.zeros((3, 0))], ids=range(5)
)
def test_full_factors_are_unitary(a, plain_engine):
    (u, s, vh), (q, r) = func.jit(lambda a: (np.linalg.svd(a), np.linalg.qr(a, "complete")))(a)
    for factor in (u, vh, q):
        assert_allclose(factor @ factor.conj().T, np.eye(len(factor)), atol=1e-14)
    assert_allclose([u[:, : len(s)] * s @ vh[: len(s)], q @ r], [a, a], atol=1e-14)


@pytest.mark.parametrize(
    "function",
    [
        np.linalg.inv,
        np.linalg.cholesky,
        lambda a: ours.solve_triangular(a, np.ones(2)),
        lambda a: ours.solve_sylvester(a, a, np.eye(2)),
        ours.logm,
    ],
    ids=["inv", "cholesky", "triangular", "sylvester", "logm"],
)
def test_a_complex_matrix_without_an_answer_gives_nan(function, plain_engine):
    assert np.isnan(func.jit(function)(np.array([[1, 1j], [0, 0]])).view(float)).all()


def test_noise_of_single_precision_does_not_count_as_rank(plain_engine):
    a = np.outer([1, 2, 3], [3, 5, 7]).astype("float32")

    def solutions(a):
        return np.linalg.pinv(a)[:, 0], np.linalg.lstsq(a, a[0])[0]

    assert_allclose(func.jit(solutions)(a), solutions(a), 1e-5)


def test_a_factor_passes_through_jit(plain_engine):
    a, b = signed(3, 3) + 4 * np.eye(3), signed(3)
    factor = scipy.linalg.cho_factor(a)
    assert_allclose(func.jit(ours.cho_solve)(factor, b), scipy.linalg.cho_solve(factor, b), 1e-13)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda a: np.linalg.inv(a[1:]), np.linalg.LinAlgError, "square"),
        (lambda a: np.linalg.svd(a[0]), np.linalg.LinAlgError, "expected matrices"),
        (lambda a: np.linalg.qr(a, "raw"), ValueError, "'raw'"),
        (lambda a: np.linalg.norm(a[0], "fro"), ValueError, "must be a number"),
        (lambda a: np.linalg.norm(a[None], 2), ValueError, "one axis or two"),
        (lambda a: ours.qr(a, pivoting=True), TypeError, "pivoting is not built"),
        (lambda a: ours.eigh(a, subset_by_value=(0, 1)), TypeError, "by index"),
        (lambda a: ours.eigh(a, subset_by_index=(0, 3)), ValueError, "not among"),
        (lambda a: ours.solve(a, a, assume_a="sparse"), ValueError, "'sparse'"),
        (lambda a: ours.solve_banded((1, 2), a, a), ValueError, "cannot have shape"),
        (lambda a: ours.solve_banded((1, 1), a, a[1:]), ValueError, "cannot solve"),
        (ours.null_space, TypeError, "depends on the rank"),
    ],
)
def test_errors_name_their_cause(function, error, message):
    with pytest.raises(error, match=message):
        func.jit(function)(np.eye(3))


FACTORS = {
    "sylvester": lambda a, h: [ours.solve_sylvester(h, a, a)],
    "lu": lambda a, h: sd.linalg.lu(a)[:1],
    "qr": lambda a, h: sd.linalg.qr(a),
    "det": lambda a, h: [sd.linalg.det(a)],
    "slogdet": lambda a, h: [sd.linalg.slogdet(a)],
    "eigh": lambda a, h: sd.linalg.eigh(h),
    "svd": lambda a, h: sd.linalg.svd(a[:, :, :2]),
    "eig": lambda a, h: sd.linalg.eig(a),
    "roots": lambda a, h: [ours.sqrtm(a), ours.sqrtm(h.real())],
    "band": lambda a, h: [ours.solve_banded((1, 1), a.real(), h)],
}


def assert_agrees_with_numpy_engine(name, engine):
    """Whatever the phases and the order of vectors."""

    def outputs(a):
        values = sd.stack([sd.sum(sd.abs(part) ** 3) for part in FACTORS[name](a, a @ a.conj().mT)])
        return [values, sd.autograd.grad(values.sum(), a)]

    a = complex_matrices(2, 3, 3)
    for got, want in zip(*(run(outputs, a, engine=each) for each in (engine, "numpy")), strict=True):
        assert_allclose(got, want, 1e-9)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", FACTORS)
def test_complex_matrices_on_paddle(name):
    pytest.importorskip("paddle")
    assert_agrees_with_numpy_engine(name, "paddle")


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["roots", "band"])
def test_complex_matrices_on_a_gpu(name, gpu):
    assert_agrees_with_numpy_engine(name, "cuda")


def test_complex_matrices_of_unknown_size():
    def results(a):
        u, s, vh = sd.linalg.svd(a, full_matrices=True)
        square = a @ a.conj().T
        return [
            u @ u.conj().T,
            u[:, : s.shape[0]] * s @ vh[: s.shape[0]],
            sd.linalg.inv(square + 1j),
            sd.linalg.eigvals(square).sum(),
        ]

    for a in (complex_matrices(2, 3), complex_matrices(4, 3)):
        square = a @ a.conj().T
        want = [np.eye(len(a)), a, np.linalg.inv(square + 1j), square.trace()]
        for got, expected in zip(run(results, a, engine="numpy", any_batch=True), want, strict=True):
            assert_allclose(got, expected, atol=1e-11)


@pytest.mark.parametrize(
    ("op", "reference"),
    [
        (sd.linalg.cov, np.cov),
        (sd.linalg.corrcoef, np.corrcoef),
        (lambda a: sd.linalg.lstsq(a.T, a.T[::-1], driver="gelsd")[1], lambda a: np.linalg.lstsq(a.T, a.T[::-1])[1]),
    ],
    ids=["cov", "corrcoef", "lstsq"],
)
def test_complex_statistics(op, reference, plain_engine):
    a, direction = complex_matrices(2, 4), complex_matrices(2, 4, seed=1)
    value, moved = func.jvp(op, [a], [direction])
    assert_allclose(value, reference(a), 1e-12)
    assert_allclose(moved, (reference(a + 1e-6 * direction) - reference(a - 1e-6 * direction)) / 2e-6, atol=1e-7)
